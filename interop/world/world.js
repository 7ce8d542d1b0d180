// A scratch home and repository, a scripted model, and the programs that run there.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { ScriptedModel } from "./model.js";
import { PATIENCE_MS, until } from "./until.js";

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));

export const SPRAG = path.resolve(process.env.SPRAG_BIN ?? beside("../../target/debug/sprag"));
// Not `.bin/opencode`, which works only if npm has run install scripts. The baseline build suits every x64 processor.
const BUILD = `${process.platform}-${process.arch === "x64" ? "x64-baseline" : process.arch}`;
export const OPENCODE = beside(`../node_modules/opencode-${BUILD}/bin/opencode`);
export const OPENCODE2 = beside(`../node_modules/@opencode/cli-${BUILD}/bin/opencode`);
export const API_KEY = "sk-only-for-the-scripted-model";

export class World {
  root = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), "sprag-interop-")));
  home = path.join(this.root, "home");
  model = new ScriptedModel();
  #programs = [];

  /**
   * `files` are committed; `config` is laid over the settings, and `env` over the environment.
   * The repository's usual `name` needs encoding in a query or a header.
   */
  static async create({ name = "my répo", files = {}, config = {}, env = {} } = {}) {
    const world = new World();
    world.repo = path.join(world.root, name);
    await world.model.start();
    const local = {
      npm: "@ai-sdk/openai-compatible",
      options: { baseURL: world.model.url, apiKey: API_KEY },
      models: { scripted: { limit: { context: 200_000, output: 8000 } } },
    };
    world.config = {
      model: "local/scripted",
      enabled_providers: ["local"],
      provider: { local },
      share: "disabled",
      ...config,
    };
    world.env = {
      PATH: process.env.PATH,
      HOME: world.home,
      PWD: world.repo,
      LANG: "C.UTF-8",
      OPENCODE_CONFIG_CONTENT: JSON.stringify(world.config),
      OPENCODE_DISABLE_AUTOUPDATE: "1",
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      ...env,
    };
    world.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    for (const [file, content] of Object.entries({ "README.md": "hello\n", ...files })) world.write(file, content);
    world.git("init", "--initial-branch=main");
    world.git("add", ".");
    world.git("commit", "--message=Begin");
    return world;
  }

  path(name) {
    return path.join(this.repo, name);
  }

  write(name, content) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), content);
  }

  /** `undefined` if there is no such file. */
  read(name) {
    return fs.existsSync(this.path(name)) ? fs.readFileSync(this.path(name), "utf8") : undefined;
  }

  git(...args) {
    return execFileSync("git", args, { cwd: this.repo, env: this.env, encoding: "utf8" }).trim();
  }

  /** Runs a program to its end. */
  async run(binary, ...args) {
    const program = this.start(binary, args);
    await until(() => program.ended);
    return program;
  }

  /** Trusts the project's settings as they are now. */
  async trust() {
    const { code, stderr } = await this.run(SPRAG, "trust", "--yes");
    if (code !== 0) throw new Error(stderr);
  }

  /** Starts `SPRAG`, `OPENCODE` or `OPENCODE2` as a server, and gives it a `url`. */
  async serve(binary, port) {
    // OpenCode takes port 0 to mean its usual one.
    port ??= binary === SPRAG ? 0 : await freePort();
    const server = this.start(binary, ["serve", "--hostname=127.0.0.1", `--port=${port}`]);
    server.url = await until(() => {
      if (server.ended) throw new Error(`${binary} did not start: ${server.stderr}`);
      return server.stdout.match(/listening on (\S+)\n/)?.[1];
    });
    return server;
  }

  async close() {
    await Promise.all(this.#programs.map((program) => program.stop()));
    this.model.stop();
    // A bridge that the provider started may still be writing. Unlike `rmSync`, this lists the folders again to retry.
    await fs.promises.rm(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Starts a program, which `close` stops. */
  start(binary, args) {
    const program = new Program(
      spawn(binary, args, { cwd: this.repo, env: this.env, stdio: ["ignore", "pipe", "pipe"] }),
    );
    this.#programs.push(program);
    return program;
  }
}

class Program {
  stdout = "";
  stderr = "";
  ended = false;
  #child;

  constructor(child) {
    this.#child = child;
    for (const pipe of ["stdout", "stderr"]) child[pipe].setEncoding("utf8").on("data", (text) => (this[pipe] += text));
    child.on("error", (error) => (this.stderr += error.message));
    child.on("close", (code) => Object.assign(this, { code, ended: true }));
  }

  async stop(signal = "SIGTERM") {
    this.#child.kill(signal);
    const force = setTimeout(() => this.#child.kill("SIGKILL"), PATIENCE_MS / 4);
    await until(() => this.ended);
    clearTimeout(force);
  }
}

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}
