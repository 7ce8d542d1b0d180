import { render } from "preact";

import { App } from "./App";
import { redeemLink } from "./SignIn";
import { keepTitle } from "./state/title";
import { keepFocus } from "./ui/focus";

addEventListener("hashchange", () => void redeemLink());
await redeemLink();
keepTitle();
keepFocus();
render(<App />, document.getElementById("app") ?? document.body);
