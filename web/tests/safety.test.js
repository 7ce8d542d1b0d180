// Who gets in, and that what others have written stays text.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";

import { bash, say } from "../../interop/world/model.js";
import { until } from "../../interop/world/until.js";
import { SPRAG } from "../../interop/world/world.js";
import { assertAccessible, button, link, see, story } from "./board.js";

/** Another program on this machine, which serves a blank page and notes each request. */
async function neighbour(use) {
  const heard = [];
  const server = createServer((request, response) => {
    heard.push(request);
    response.writeHead(200, { "content-type": "text/html" }).end("<title>Other</title>");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    await use(`http://127.0.0.1:${server.address().port}`, heard);
  } finally {
    server.close();
  }
}

async function signIn(board, credential) {
  const page = await board.stranger();
  await page.goto(board.url);
  await page.getByLabel("Password or token").fill(credential);
  await button(page, "Sign in").click();
  return page;
}

story("markup from a model, a file and a command stays text, and loads nothing", {}, (board) =>
  neighbour(async (other, heard) => {
    const markup = `<img src="${other}/a" onerror="document.title='run'">`;
    const command = `cat > '<b>.html' <<'END'\n${markup}\u202e\nEND\ncat ./*.html; printf '\\033[31mred'`;
    const text = `${markup}\n\n![pixel](${other}/b) [press](javascript:alert(1)) <script>alert(1)</script> The end`;
    await board.add("t", `${markup} ${board.model.script(bash(command), say(text))}`);
    await board.reaches("t", "done");
    const page = await board.open();
    await link(page, markup).click();
    await see(page, "‹U+202E›");
    await see(page, "<b>.html");
    await link(page, "Conversation").click();
    await see(page, "<script>alert(1)</script> The end");
    await page.locator(".call summary").click();
    assert.match(await page.getByLabel("Output").innerText(), /^<img src=.*\nred/);
    assert.equal(await page.locator("main :is(img, script, a[href^=javascript])").count(), 0);
    assert.deepEqual(heard, []);
  }),
);

story("a link signs in one browser once, and signing out ends that", {}, async (board) => {
  const page = await board.open();
  assert(!page.url().includes("link="));
  const [cookie] = await page.context().cookies();
  assert.deepEqual([cookie.httpOnly, cookie.sameSite], [true, "Strict"]);

  const late = await board.stranger();
  await late.goto(board.link);
  await late.getByRole("alert").getByText("sprag web").waitFor();
  await assertAccessible(late);
  assert.equal((await fetch(`${board.url}/sessions`)).status, 401);
  const again = await board.sprag("web", "--no-open", `--port=${new URL(board.url).port}`);
  await late.goto(again.trim());
  await see(late, "Hand over your first task");

  const storageState = await page.context().storageState();
  await button(page, "Sign out").click();
  await see(page, "Sign in to Sprag");
  const copy = await board.stranger({ storageState });
  await copy.goto(board.url);
  await see(copy, "Sign in to Sprag");
});

story("a page on another port can neither act, nor frame the board, nor use the cookie it is sent", {}, (board) =>
  neighbour(async (other, heard) => {
    await board.add("t", board.model.script({ text: "At work", finish: "hang" }));
    const page = await board.open();
    await link(page, /Running/).click();
    const cancel = page.url().replace(/web\/tasks\/(\w+)\/t/, "projects/$1/tasks/t/cancel");
    await page.goto(other);
    const { cookie } = heard[0].headers;
    assert.match(cookie, /^sprag_/);
    assert.equal((await fetch(cancel, { method: "POST", headers: { cookie } })).status, 401);
    await page.evaluate((url) => fetch(url, { method: "POST", mode: "no-cors", credentials: "include" }), cancel);
    assert.equal((await board.tasks())[0].state, "running");

    await page.setContent(`<iframe src="${board.url}/web/"></iframe>`);
    await until(() => board.faults.length > 0);
    assert.match(board.faults.splice(0).join(), /frame-ancestors 'none'/);
  }),
);

const tokens = { one: "the-first-token-0123456789", two: "the-second-token-0123456789" };

story(
  "under `sprag serve`, a token signs in and sees only its own work",
  { settings: { server: { tokens } } },
  async (board) => {
    await board.add("mine", board.model.on("The user's own", say("Done")));
    board.url = (await board.world.serve(SPRAG)).url;
    await (await signIn(board, "a-wrong-token")).getByRole("alert").waitFor();

    const one = await signIn(board, tokens.one);
    await link(one, "New task").click();
    await one.getByLabel("What should be done?").fill(board.model.on("Of the first", say("Its answer")));
    await one.getByLabel("Repository").fill(board.world.repo);
    await button(one, "Add task").click();
    await see(one, "Its answer");
    const address = one.url();
    await link(one, "Back to the board").click();
    await see(one, "Of the first");
    assert.deepEqual(await one.locator(".row-title").allTextContents(), ["Of the first"]);

    const two = await signIn(board, tokens.two);
    await see(two, "Hand over your first task");
    await link(two, "Stats").click();
    await see(two, "No work was done");
    await two.goto(address);
    await see(two, "Nothing is here");
  },
);

story("`sprag serve` without a credential shows the page to its own user", {}, async (board) => {
  const page = await board.stranger();
  await page.goto((await board.world.serve(SPRAG)).url);
  await see(page, "Hand over your first task");
});
