// Measures the page on a large board, a long conversation and a long diff. Each time is the median of five loads.

import { bash, call, say } from "../../interop/world/model.js";
import { until } from "../../interop/world/until.js";
import { SPRAG } from "../../interop/world/world.js";
import { Board, launch } from "../tests/board.js";

const [TASKS, STEPS, FILES, LINES_PER_FILE, LOADS] = [1000, 2000, 50, 200, 5];
const source = (word) =>
  Array.from({ length: LINES_PER_FILE }, (_, n) => `export const value${n} = compute("${word}", ${n});\n`).join("");
const files = Object.fromEntries(Array.from({ length: FILES }, (_, n) => [`src/module${n}.ts`, source("old")]));

/** From the start of the navigation to the frame after the one that has `selector`, in a browser with no cache. */
async function load(board, storageState, url, selector) {
  const page = await board.stranger({ storageState });
  await page.addInitScript((selector) => {
    window.shown = new Promise((resolve) => {
      const look = () =>
        document.querySelector(selector) ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look);
      look();
    });
  }, selector);
  const network = await page.context().newCDPSession(page);
  let bytes = 0;
  await network.send("Network.enable");
  network.on("Network.dataReceived", ({ encodedDataLength }) => (bytes += encodedDataLength));
  await page.goto(url, { waitUntil: "commit" });
  const ms = await page.evaluate(() => window.shown);
  await page.waitForTimeout(300);
  return { page, ms, bytes };
}

/** The times between frames, while it scrolls 100 pixels a frame away from where it opened. */
function scroll(page) {
  return page.evaluate(async () => {
    const [step, times] = [scrollY > 0 ? -100 : 100, []];
    for (let last = await new Promise(requestAnimationFrame); times.length < 300;) {
      scrollBy(0, step);
      const now = await new Promise(requestAnimationFrame);
      times.push(now - last);
      last = now;
    }
    return times.sort((a, b) => a - b);
  });
}

async function measure(board, name, path, selector) {
  const first = await board.open();
  const [storageState, times] = [await first.context().storageState(), []];
  await first.close();
  for (let n = 1; n <= LOADS; n++) {
    const { page, ms, bytes } = await load(board, storageState, `${board.url}/web/${path}`, selector);
    times.push(ms);
    if (n === LOADS) {
      const [frames, median] = [await scroll(page), times.toSorted((a, b) => a - b)[LOADS >> 1]];
      const cells = [median, times[0], bytes / 1000, frames[150], frames[285]].map(Math.round);
      console.log(`| ${name} | ${cells.join(" | ")} |`);
    }
    await page.close();
  }
  await board.server.stop();
  board.server = undefined;
}

const browser = await launch();
const board = await Board.create(browser, { files });
try {
  const server = await board.world.serve(SPRAG);
  const post = async (path, body) =>
    (await fetch(server.url + path, { method: "POST", body: JSON.stringify(body) })).json();
  const { id: project } = await post("/projects/open", { path: board.world.repo });
  const add = (tasks) => post(`/projects/${project}/tasks`, { tasks, baseline: "trusting" });

  const step = (n) => ({ text: `Step **${n}** reads \`f${n}\`.`, ...call("glob", { pattern: `f${n}` }) });
  const long = board.model.script(...Array.from({ length: STEPS - 1 }, (_, n) => step(n)), say("> The end"));
  await add([
    { id: "diff", prompt: board.model.script(bash("sed -i s/old/new/ src/*"), say("Done")) },
    { id: "long", prompt: long, limits: { max_steps: STEPS, max_tool_calls: STEPS } },
    { id: "first", prompt: board.model.script({ text: "At work", finish: "hang" }) },
  ]);
  for (let n = 100; n < STEPS; n += 100) await until(() => board.model.requests(long).length > n, 200);
  await board.reaches("long", "done");
  await add(Array.from({ length: TASKS - 3 }, (_, n) => ({ prompt: `Tidy the module number ${n}`, after: "first" })));
  await server.stop();

  console.log("| | Shown, ms | First after a start, ms | Received, KB | Frame p50, ms | Frame p95, ms |");
  console.log("|---|--:|--:|--:|--:|--:|");
  await measure(board, "A board of 1,000 tasks", "", ".row");
  await measure(board, "A conversation of 2,000 steps", `tasks/${project}/long`, "blockquote");
  await measure(board, "A diff of 20,000 lines", `tasks/${project}/diff/changes`, ".line code");
} finally {
  await board.close();
  await browser.close();
}
