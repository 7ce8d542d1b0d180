// The board, the form for a new task, the stats, and what every view must be.

import assert from "node:assert/strict";

import { bash, say } from "../../interop/world/model.js";
import { until } from "../../interop/world/until.js";
import { assertAccessible, button, link, PHONE, see, story } from "./board.js";
import { SHOP, stage, tour } from "./scene.js";

const titles = (page) => page.locator(".row-title").allTextContents();

story("an empty board says how to begin, and a task that is added appears by itself", {}, async (board) => {
  const page = await board.open();
  await see(page, "Hand over your first task");
  await assertAccessible(page);
  await board.add("one", board.model.on("Say hello", say("Hello")));
  await link(page, /Done Say hello/).waitFor();
  await board.sprag("task", "remove", "one");
  await see(page, "Hand over your first task");
});

story("the form keeps its draft, explains a refusal, and adds one task on a double click", {}, async (board) => {
  const page = await board.open();
  await link(page, "New task").click();
  await page.getByLabel("What should be done?").fill(board.model.on("Count it", bash("echo x >> n"), say("Counted")));
  await page.getByLabel("Check").fill("test -s n");
  await page.getByLabel("Repository").fill(board.world.home);
  await page.reload();
  await button(page, "Add task").click();
  await page
    .getByRole("alert")
    .getByText(/repository/)
    .waitFor();

  await page.getByLabel("Repository").fill(board.world.repo);
  await button(page, "Add task").dblclick();
  await see(page, "Its check has passed: test -s n");
  const [task, ...others] = await board.tasks();
  await board.reaches(task.id, "done");
  assert.deepEqual([board.world.git("show", `${task.branch}:n`), others], ["x", []]);
});

story("an afternoon's work", SHOP, async (board) => {
  await stage(board);
  const page = await board.open();

  // What needs a person comes first, and the tab's title counts it.
  await until(async () => (await page.title()) === "(4) Board · Sprag");
  assert.deepEqual(await titles(page.getByRole("region", { name: "Needs you" })), [
    "Format prices in the customer's currency",
    "Expire abandoned carts",
    "Import the old orders",
    "coupons",
  ]);

  // The keyboard alone searches and opens, and Back and a reload find the search as it was.
  await page.keyboard.press("/");
  await page.keyboard.type("CART");
  await button(page, "To review 1").press("Enter");
  assert.deepEqual(await titles(page), ["Add type hints to the cart"]);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await see(page, "list[Item]");
  await page.goBack();
  await page.reload();
  await see(page, "Add type hints");
  assert.deepEqual(await titles(page), ["Add type hints to the cart"]);

  // The stats add up to what the command line says.
  const { total } = JSON.parse(await board.sprag("stats", "--format=json"));
  await link(page, "Stats").click();
  await button(page, "By model").click();
  const row = page.getByRole("row", { name: /local\/scripted/ });
  await row.waitFor();
  const [cost, , , ...outcomes] = await row.getByRole("cell").allTextContents();
  assert.deepEqual([cost, ...outcomes], [`$${total.cost_usd.toFixed(2)}`, "1", "2", "1", "0"]);

  await tour(page, () => assertAccessible(page));
  const phone = await board.stranger({
    ...PHONE,
    viewport: { width: 320, height: 640 },
    storageState: await page.context().storageState(),
  });
  await phone.goto(board.url);
  await tour(phone, () => assertAccessible(phone));

  await page.goto(`${board.url}/web/sessions/ses_gone`);
  await see(page, "Nothing is here");
});
