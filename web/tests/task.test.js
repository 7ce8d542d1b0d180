// A task and a session: watching, answering, reviewing and landing.

import assert from "node:assert/strict";

import { bash, call, fail, say } from "../../interop/world/model.js";
import { until } from "../../interop/world/until.js";
import { button, confirm, link, see, story } from "./board.js";

const ASKING = { settings: { permission: { bash: { "echo *": "ask" } } } };
const write = (filePath, content) => call("write", { filePath, content });
const lastSaid = (board, prompt) => board.model.requests(prompt).at(-1).messages.at(-1).content;

/** Adds the task `t`, and opens it. */
async function watch(board, prompt, ...options) {
  await board.add("t", prompt, ...options);
  const page = await board.open();
  await link(page, prompt).click();
  await link(page, "Conversation").click();
  return page;
}

/** Text that the model writes once it is released. */
function holding(text) {
  let release;
  const released = new Promise((resolve) => (release = () => resolve(text)));
  return { held: () => released, release };
}

story("text and output stream, and a server's restart loses and doubles nothing", {}, async (board) => {
  const [first, second] = [holding(" three four."), holding(" seven.")];
  const slow = bash(`echo printed-$((6 * 7)); until [ -e '${board.world.path("go")}' ]; do sleep 0.05; done`);
  const prompt = board.model.script({ text: "One two", ...first, ...slow }, { text: "Five six", ...second });
  const page = await watch(board, prompt);
  await see(page, "One two");

  await board.server.stop("SIGKILL");
  await see(page, "The server cannot be reached");
  await page.getByLabel("Message").fill("kept");
  await button(page, "Send").click();
  await see(page, "it is safe to try again");
  first.release();
  await board.start();
  await see(page, "printed-42");

  await board.server.stop();
  board.world.write("go", "");
  await board.start();
  await see(page, "Five six");
  second.release();
  await button(page, "Land").waitFor();
  await see(page, "seven.");
  const shown = () => page.locator(".conversation :is(.said, .markdown, .call b)").allInnerTexts();
  const expected = [`Message:\n${prompt}`, "One two three four.", "bash", "Five six seven."];
  assert.deepEqual(await shown(), expected);
  await page.reload();
  await see(page, "seven.");
  assert.deepEqual(await shown(), expected);
  assert.equal(await page.getByLabel("Message").inputValue(), "kept");
});

story("a double click approves one request, and one that another has answered says so", ASKING, async (board) => {
  const commands = ["echo 1 >> n", "echo 2 >> n", "echo 3 >> n"];
  const prompt = board.model.script(...commands.map(bash), say("Done"));
  const page = await watch(board, prompt);
  const asks = (command) => page.getByRole("region", { name: "Request" }).locator("pre").getByText(command).waitFor();
  await asks(commands[0]);
  await until(async () => (await page.title()).startsWith("(1) "));
  await button(page, "Approve").dblclick();

  await asks(commands[1]);
  await page.getByLabel("Reason for denying").fill("Use three");
  await button(page, "Deny").click();
  await asks(commands[2]);
  await page.keyboard.press("Tab");
  assert.equal(await page.locator(":focus").innerText(), "Approve");
  assert.match(lastSaid(board, prompt), /Use three/);
  assert.equal(await page.getByText("Somebody else").count(), 0);

  await board.sprag("task", "answer", "t", "allow");
  await see(page, "Somebody else answered first");
  await board.reaches("t", "done");
  assert.equal(board.world.git("show", "task/t:n"), "1\n3");
});

story("questions are answered by choice and in one's own words", {}, async (board) => {
  const options = ["Red", "Blue"].map((label) => ({ label, description: "A colour" }));
  const questions = [
    { question: "Which colours?", header: "Colours", options, multiple: true },
    { question: "Which border?", header: "Border", options },
  ];
  const prompt = board.model.script(call("question", { questions }), say("Thanks"));
  const page = await watch(board, prompt);
  for (const name of ["Red", "Blue"]) await page.getByRole("checkbox", { name }).check();
  await page.getByLabel("Your own answer").last().fill("None at all");
  await button(page, "Answer").click();
  await see(page, "Thanks");
  assert.match(lastSaid(board, prompt), /Red, Blue.*None at all/s);
});

const NUMBERS = { files: { "n.txt": "one\r\ntwo\r\n", "old name.txt": "moved\n" } };

story("comments on lines go back as one message, and the result lands", NUMBERS, async (board) => {
  const change = "sed -i s/two/too/ n.txt; mv 'old name.txt' né.txt; printf '\\0' > zero.bin";
  const page = await watch(board, board.model.script(bash(change), say("Done")));
  await board.reaches("t", "done");
  await link(page, "Changes").click();
  await see(page, "renamed from old name.txt");
  await see(page, "Binary files");
  assert.deepEqual(await page.locator(".file-path").allTextContents(), ["n.txt", "né.txt", "zero.bin"]);

  await button(page, "Comment on line 1").focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.keyboard.type("This was right");
  await button(page, "Side by side").click();
  await button(page, "Comment on added line 2").click();
  await page.keyboard.type("Spell it out");
  await page.reload();
  const comments = board.model.on("these comments", bash("sed -i s/too/TWO/ n.txt"), say("Mended"));
  await button(page, "Send to the agent").dblclick();
  await see(page, "Mended");
  const said = board.model
    .requests(comments)
    .at(-1)
    .messages.filter(({ role }) => role === "user");
  assert.equal(said.length, 2);
  assert.match(said[1].content, /n\.txt:2 \(a removed line\)\n> two\nThis was right\n\nn\.txt:2\n> too\nSpell it out/);

  await confirm(page, "Land", "Land the task");
  await see(page, "Landed");
  assert.equal(board.world.read("n.txt"), "one\r\nTWO\r\n");
  await confirm(page, "Remove", "Remove the task");
  await see(page, "Hand over your first task");
});

story("a task is tried again, steered, cancelled and continued, and its check is shown", {}, async (board) => {
  const slow = holding("");
  const prompt = board.model.script(fail(400, "Not today"), { text: "At work", ...slow, ...bash("touch wrong") });
  const page = await watch(board, prompt, "--verify=echo missing-$((6 * 7)); test -e right");
  await see(page, "Not today");
  await button(page, "Try again").click();
  await see(page, "At work");
  await page.getByLabel("Message").fill(board.model.script({ text: "Turning round", finish: "hang" }));
  await page.keyboard.press("Control+Enter");
  await until(async () => !(await page.getByLabel("Message").inputValue()));
  slow.release();
  await see(page, "Turning round");
  await confirm(page, "Cancel", "Cancel the task");
  await board.reaches("t", "cancelled");

  await page.getByLabel("Message").fill(board.model.script(...Array(5).fill(say("All is well"))));
  await button(page, "Send").click();
  await see(page, "Its check has failed");
  await page.getByLabel("Output of the check").getByText("missing-42").waitFor();
  await link(page, "Timeline").click();
  await see(page, "Checks");
});

story("a task's last turn is undone and redone", {}, async (board) => {
  const page = await watch(board, board.model.script(write("a.txt", "first\n"), say("One")));
  await button(page, "Land").waitFor();
  await page.getByLabel("Message").fill(board.model.script(write("b.txt", "second\n"), say("Two")));
  await button(page, "Send").click();
  await see(page, "Two");
  await board.reaches("t", "done");
  const hasFiles = (files) => until(() => board.world.git("diff", "--name-only", "main", "task/t") === files, 100);
  await confirm(page, "Undo the last turn", "Undo");
  await see(page, "Undone: 1 file changed");
  await hasFiles("a.txt");
  await button(page, "Redo").click();
  await hasFiles("a.txt\nb.txt");
});

story("a session shows its subagent and its changes, takes a message, and is undone", {}, async (board) => {
  const errand = board.model.script(say("Found by the helper"));
  const delegate = call("task", { description: "Look", prompt: errand, subagent_type: "general" });
  await board.sprag("run", board.model.script(delegate, say("Looked")));
  const page = await board.open();
  await link(page, /session/).click();
  await link(page, "subagent's conversation").click();
  await see(page, "Found by the helper");
  await page.goBack();

  await page.getByLabel("Message").fill(board.model.script(write("README.md", "changed\n"), say("Written")));
  await button(page, "Send").click();
  await see(page, "Written");
  await link(page, "Changes").click();
  await button(page, "Comment on added line 1").waitFor();
  await link(page, "Conversation").click();
  await confirm(page, "Undo the last turn", "Undo");
  await see(page, "Undone: 1 file changed");
  assert.equal(board.world.read("README.md"), "hello\n");
});

story("a message in place of an answer is one's own, also with the browser's storage full", ASKING, async (board) => {
  const page = await watch(board, board.model.script(bash("echo 1 >> n")));
  await button(page, "Approve").waitFor();
  await page.evaluate(() => {
    for (let size = 1 << 23; size >= 1; size >>= 1) {
      try {
        localStorage.setItem(String(size), "x".repeat(size));
      } catch {
        // A smaller one may fit.
      }
    }
  });
  await page.getByLabel("Message").fill(board.model.script(say("As you wish")));
  await button(page, "Send").click();
  await button(page, "Land").waitFor();
  await see(page, "As you wish");
  assert.equal(await page.getByText("Somebody else").count(), 0);
});

story("Back finds the place in a long diff and in a long conversation", {}, async (board) => {
  const page = await watch(board, board.model.script(bash("seq 500 > n"), say(`${"A line\n\n".repeat(200)}The end`)));
  await button(page, "Land").waitFor();
  await see(page, "The end");
  const isAt = (y) => page.waitForFunction((y) => scrollY === y, y);
  await page.waitForFunction(() => scrollY > 2000);
  await page.evaluate(() => scrollTo(0, 1000));
  await link(page, "Changes").click();
  await button(page, "Comment on added line 1").waitFor();
  await page.evaluate(() => scrollTo(0, 700));
  await link(page, "Timeline").click();
  await see(page, "Steps");
  await page.goBack();
  await isAt(700);
  await page.goBack();
  await isAt(1000);
});
