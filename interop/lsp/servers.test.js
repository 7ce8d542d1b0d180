// Real language servers, found on PATH with no settings.

import assert from "node:assert/strict";
import test from "node:test";
import { fileURLToPath } from "node:url";

import { bash, call, say } from "../world/model.js";
import { SPRAG, World } from "../world/world.js";

const BIN = fileURLToPath(new URL("../node_modules/.bin", import.meta.url));

const PROJECTS = {
  pyright: {
    library: ["lib.py", "def double(n: int) -> int:\n    return n * 2\n"],
    main: ["main.py", "from lib import double\n\nprint(double(21))\n"],
    retype: "sed s/int/str/g lib.py > new && mv new lib.py",
  },
  typescript: {
    library: ["lib.ts", "export function double(n: number) {\n  return n + n;\n}\n"],
    main: ["main.ts", 'import { double } from "./lib";\n\nconsole.log(double(21));\n'],
    retype: "sed s/number/string/g lib.ts > new && mv new lib.ts",
    files: { "tsconfig.json": "{}" },
  },
};

for (const [server, { library, main, retype, files }] of Object.entries(PROJECTS)) {
  test(`${server} reports the error that the model has just introduced, until it is gone`, async (t) => {
    const world = await World.create({
      files: { ...files, ...Object.fromEntries([library, main]) },
      env: { PATH: `${BIN}:${process.env.PATH}` },
    });
    t.after(() => world.close());
    const filePath = main[0];
    const ask = (operation, more) => call("lsp", { operation, filePath, ...more });
    const edit = (oldString, newString) => call("edit", { filePath, oldString, newString });
    const steps = {
      // A question waits longer than an edit, so a slow machine has time to start the server.
      definition: ask("definition", { line: 3, symbol: "double" }),
      broken: edit("21", '"21"'),
      mended: edit('"21"', "22"),
      stillFine: edit("22", "23"),
      references: ask("references", { line: 3, symbol: "double" }),
      outline: ask("symbols", { filePath: library[0] }),
      search: ask("symbols", { symbol: "double" }),
      retyped: bash(retype),
      brokenFromAfar: edit("23", "24"),
    };
    const prompt = world.model.script(...Object.values(steps), say("done"));
    const run = await world.run(SPRAG, "run", prompt);
    assert.equal(run.code, 0, run.stderr);

    const texts = world.model.requests(prompt).at(-1).messages.filter(({ role }) => role === "tool");
    const told = Object.fromEntries(Object.keys(steps).map((name, index) => [name, texts[index].content]));
    const declaration = `${library[0]}:1: ${library[1].split("\n")[0]}`;
    const error = new RegExp(`according to ${server}:\n${filePath}:3:\\d+: Argument of type`);
    assert.equal(told.definition, declaration);
    assert.match(told.broken, error);
    assert.deepEqual([told.mended, told.stillFine], [`changed ${filePath}`, `changed ${filePath}`]);
    assert.match(told.references, /main\.\w+:3: .*double\(23\)/);
    for (const found of [told.references, told.outline, told.search]) assert.ok(found.includes(declaration), found);
    assert.match(told.brokenFromAfar, error);
  });
}
