// A gate run.

import assert from "node:assert/strict";

import { call, say } from "../../interop/world/model.js";
import { button, link, see, story } from "./board.js";

const settings = { gate: { commands: { test: "echo tested-$((6 * 7))", lint: "true" } } };
const result = (value) => call("StructuredOutput", { summary: "Seen", ...value });
const finding = (description) => ({ severity: "warning", action: "ask-user", description, file: "sum.py", line: 1 });

story(
  "one finding is fixed with a note, the other is approved, and the branch is pushed",
  { settings },
  async (board) => {
    const { world, model } = board;
    await board.gate();
    world.git("switch", "--quiet", "--create", "topic");
    world.write("sum.py", "f = a - b\n");
    world.git("add", ".");
    world.git("commit", "--message=Sum");
    model.on("Review this change", result({ findings: [finding("It subtracts"), finding("The name is vague")] }));
    const fix = model.on(
      "Fix what the",
      call("write", { filePath: "sum.py", content: "f = a + b\n" }),
      result({}),
      say("Done"),
    );
    model.on("added since the last review", result({ findings: [], resolved: ["review-1"] }));
    await world.run("git", "push", "-o", "skip=document", "sprag", "topic");

    const page = await board.open();
    await link(page, /Waiting topic/).click();
    await page.getByText("Changes", { exact: true }).first().click();
    await see(page, "a - b");
    await page.getByLabel("Fix review-2").uncheck();
    await page.getByLabel("Note for the fixer").fill("Keep it short");
    await button(page, "Fix 1 finding").dblclick();
    await page.getByRole("article").filter({ hasText: "It subtracts" }).getByText("fixed").waitFor();
    const asked = JSON.stringify(model.requests(fix)[0].messages);
    assert.deepEqual(
      ["It subtracts", "Keep it short", "vague"].map((it) => asked.includes(it)),
      [true, true, false],
    );

    await button(page, "Approve as it is").click();
    await page.locator(".head").getByText("Passed").waitFor();
    await page.locator("summary").filter({ hasText: /^test/ }).click();
    await see(page, "tested-42");
    assert.equal(world.git("--git-dir=../origin.git", "show", "topic:sum.py"), "f = a + b");
  },
);
