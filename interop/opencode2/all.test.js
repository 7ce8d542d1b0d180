// One process runs every story, so that OpenCode 2 is started once for its document.

import "./turns.js";
import "./asking.js";
import "./sessions.js";
import "./folder.js";
import "./alike.js";
import "./clients.js";
// Last, because it asks which routes the others have used.
import "./routes.js";
