// Takes a picture of every view into target/pictures, and the one that the README shows.

import fs from "node:fs";

import { Board, DESKTOP, launch, PHONE } from "../tests/board.js";
import { SHOP, stage, tour } from "../tests/scene.js";

const OUT = "../target/pictures";
const DEVICES = { desktop: DESKTOP, dark: { ...DESKTOP, colorScheme: "dark" }, phone: PHONE };

const browser = await launch();
const board = await Board.create(browser, SHOP);
try {
  await stage(board);
  const storageState = await (await board.open()).context().storageState();
  for (const [name, device] of Object.entries(DEVICES)) {
    const page = await board.stranger({ ...device, storageState, deviceScaleFactor: 1.5 });
    await page.goto(board.url);
    await tour(page, async (view) => {
      // Buttons that approve something are dim at first.
      await page.waitForTimeout(500);
      // It names a scratch folder.
      await page.locator(".path").evaluateAll((paths) => paths.forEach((path) => path.remove()));
      await page.screenshot({ path: `${OUT}/${name}-${view}.png` });
    });
  }
  fs.copyFileSync(`${OUT}/desktop-board.png`, "../docs/web.png");
} finally {
  await board.close();
  await browser.close();
}
