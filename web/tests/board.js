// A world with `sprag web` running in it, and Chromium looking at the page.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { PATIENCE_MS, until } from "../../interop/world/until.js";
import { SPRAG, World } from "../../interop/world/world.js";

export const DESKTOP = { viewport: { width: 1280, height: 800 } };
export const PHONE = { viewport: { width: 375, height: 720 }, isMobile: true, hasTouch: true };

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });

export class Board {
  /** What the page has thrown, been refused by its policy, or asked of another server. */
  faults = [];
  #contexts = [];

  /** `settings` are the user's, and the rest is as for a world. */
  static async create(browser, { settings = {}, ...options } = {}) {
    const world = await World.create(options);
    world.config.provider.local.models.scripted.cost = { input: 3, output: 15 };
    world.env.OPENCODE_CONFIG_CONTENT = JSON.stringify(world.config);
    world.write("../home/.config/sprag/sprag.json", JSON.stringify(settings));
    return Object.assign(new Board(), { browser, world, model: world.model });
  }

  /** Starts `sprag web`, on the same port as before if there was one. */
  async start() {
    const port = this.url ? new URL(this.url).port : 0;
    this.server = this.world.start(SPRAG, ["web", "--no-open", `--port=${port}`]);
    this.link = await until(() => {
      assert(!this.server.ended, this.server.stderr);
      return this.server.stdout.match(/^http\S+(?=\n)/)?.[0];
    });
    this.url = new URL(this.link).origin;
  }

  /** A browser of its own that has signed in. */
  async open(device = DESKTOP) {
    if (!this.server) await this.start();
    const page = await this.stranger(device);
    await page.goto(this.link);
    await page.getByRole("navigation", { name: "Main" }).waitFor();
    return page;
  }

  async stranger(device = DESKTOP) {
    const context = await this.browser.newContext(device);
    this.#contexts.push(context);
    context.setDefaultTimeout(PATIENCE_MS / 2);
    context.on("weberror", (thrown) => this.faults.push(thrown.error().stack));
    context.on(
      "console",
      (line) => /Content Security Policy|Trusted/.test(line.text()) && this.faults.push(line.text()),
    );
    context.on("request", (it) => new URL(it.url()).hostname === "127.0.0.1" || this.faults.push(it.url()));
    return context.newPage();
  }

  /** Runs a command that must succeed, and gives what it printed. */
  async sprag(...args) {
    const { code, stdout, stderr } = await this.world.run(SPRAG, ...args);
    assert.equal(code, 0, stderr);
    return stdout;
  }

  add(id, prompt, ...options) {
    return this.sprag("task", "add", `--id=${id}`, ...options, prompt);
  }

  async tasks() {
    return JSON.parse((await this.world.run(SPRAG, "task", "list", "--format=json")).stdout);
  }

  /** Waits until a task is in this state. */
  reaches(id, state) {
    return until(async () => (await this.tasks()).some((task) => task.id === id && task.state === state), 100);
  }

  /** Gives the repository an origin and a gate. */
  async gate() {
    this.world.git("init", "--bare", "--initial-branch=main", "../origin.git");
    this.world.git("remote", "add", "origin", this.world.path("../origin.git"));
    this.world.git("push", "--quiet", "origin", "main");
    await this.sprag("gate", "init");
  }

  async close() {
    for (const context of this.#contexts) await context.close();
    // Tasks outlive the server.
    const active = (await this.tasks()).filter(({ state }) => /queued|running|paused|waiting/.test(state));
    if (active.length > 0) await this.sprag("task", "cancel", ...active.map(({ id }) => id));
    await this.world.close();
  }
}

let browser;

/** A test with a board of its own, whose page must have had no fault. */
export function story(name, options, body) {
  if (!browser) {
    browser = launch();
    after(async () => (await browser).close());
  }
  test(name, async () => {
    const board = await Board.create(await browser, options);
    try {
      await body(board);
      assert.deepEqual(board.faults, []);
    } finally {
      await board.close();
    }
  });
}

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const link = (page, name) => page.getByRole("link", { name });
export const see = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();

/** Presses a button that asks first. */
export async function confirm(page, name, verb) {
  await button(page, name).click();
  await button(page.getByRole("dialog"), verb).click();
}

/** The view must pass axe in both themes, and fit the window's width. */
export async function assertAccessible(page) {
  await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => window.axe.run());
    const found = violations.flatMap(({ id, nodes }) => nodes.map((it) => `${id}: ${it.html} ${it.failureSummary}`));
    assert.deepEqual(found, [], `${page.url()} in ${colorScheme}`);
  }
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  assert(width <= page.viewportSize().width, `${page.url()} is ${width} pixels wide`);
}
