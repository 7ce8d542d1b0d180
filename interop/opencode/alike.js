// Routes whose answers and events must equal those of the real program, which gets the same calls in the same folder.

import assert from "node:assert/strict";

import { createOpencodeClient } from "@opencode-ai/sdk/v2";

import { until } from "../world/until.js";
import { OPENCODE } from "../world/world.js";
import { story } from "./story.js";

const files = {
  ".gitignore": "out/\n",
  "out/built.txt": "ignored",
  "src/a b.py": "x = 'héllo hello'\r\ny = 2",
  "blob.bin": Buffer.from([97, 0, 98]),
  "pixel.png": Buffer.from("89504e470d0a1a0a0000", "hex"),
};

/** Returns the answers, and the `tui` events that the calls have caused. */
async function use(sdk, events) {
  const answers = [];
  for (const path of [".", "src", "out"]) answers.push(await sdk.file.list({ path }));
  for (const path of ["src/a b.py", "blob.bin", "pixel.png", "deleted.txt"]) answers.push(await sdk.file.read({ path }));
  answers.push(await sdk.find.symbols({ query: "x" }));
  answers.push(await sdk.app.log({ service: "test", level: "debug", message: "hello" }));

  const { tui } = sdk;
  answers.push(await tui.appendPrompt({ text: "typed" }), await tui.showToast({ message: "hi", variant: "info" }));
  for (const action of ["submitPrompt", "clearPrompt", "openHelp", "openSessions", "openModels"]) {
    answers.push(await tui[action]());
  }
  for (const command of ["session_new", "session_interrupt", "messages_half_page_up", "agent_cycle"]) {
    answers.push(await tui.executeCommand({ command }));
  }
  answers.push(await tui.publish({ body: { type: "tui.prompt.append", properties: { text: "last" } } }));
  await until(() => events.some(({ properties }) => properties.text === "last"));
  const told = events.filter(({ type }) => type.startsWith("tui."));
  return { answers, events: told.map(({ type, properties }) => [type, properties]) };
}

story("files and the TUI's events are as in OpenCode", { files }, async ({ sdk, events, world }) => {
  const { url } = await world.serve(OPENCODE);
  const real = createOpencodeClient({ baseUrl: url, directory: world.repo, throwOnError: true, responseStyle: "data" });
  const [{ stream }, realEvents] = [await real.event.subscribe({}, { sseMaxRetryAttempts: 1 }), []];
  (async () => {
    for await (const event of stream) realEvents.push(event);
  })();
  await until(() => realEvents.length);
  assert.deepEqual(await use(sdk, events), await use(real, realEvents));
});

// OpenCode would download ripgrep for this search, and its `open-themes` opens the list of sessions.
story("text is found, and a TUI is sent to a session or its themes", { files }, async ({ sdk, session, event }) => {
  assert.deepEqual(await sdk.find.text({ pattern: "ignored|o h.l" }), [
    {
      path: { text: "src/a b.py" },
      lines: { text: "x = 'héllo hello'\r\n" },
      line_number: 1,
      absolute_offset: 0,
      submatches: [{ match: { text: "o hel" }, start: 10, end: 15 }],
    },
  ]);
  const made = await session();
  await sdk.tui.selectSession(made);
  assert.deepEqual(await event("tui.session.select"), made);
  await sdk.tui.openThemes();
  assert.deepEqual(await event("tui.command.execute"), { command: "theme.switch" });
});
