// Plays action.yml as GitHub's runner would. It knows only the expressions that the file uses, and keeps caches in folders.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { parse } from "yaml";

import { until } from "./until.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const ACTION = parse(fs.readFileSync(path.join(ROOT, "action.yml"), "utf8"));

/** One run of a workflow, whose job uses the action. */
export class WorkflowRun {
  /** Folders by key, oldest first. */
  caches = new Map();
  #world;
  #attempts = 0;

  constructor(world, inputs) {
    this.#world = world;
    this.inputs = inputs;
  }

  /**
   * Runs the job in a shallow, detached clone with an empty home, or with `sameMachine` in those of the last attempt.
   * Once `cancelWhen` holds, the step gets SIGINT. With `isLost`, the attempt's cache never arrives.
   */
  async attempt({ cancelWhen, isLost, sameMachine, matrix = null, ref = "main", env = {} } = {}) {
    const number = String(++this.#attempts);
    if (!sameMachine) this.#newMachine();
    const temp = path.join(this.#world.root, "runner-temp");
    fs.rmSync(temp, { recursive: true, force: true });
    fs.mkdirSync(temp);
    const defaults = Object.entries(ACTION.inputs).map(([name, input]) => [name, input.default ?? ""]);
    const context = {
      inputs: { ...Object.fromEntries(defaults), ...this.inputs },
      github: { run_attempt: number, action_repository: "owner/sprag", action_ref: ref },
      matrix,
      steps: {},
    };
    const job = {
      ...this.#world.env,
      HOME: this.home,
      GITHUB_ACTION_PATH: ROOT,
      GITHUB_JOB: "job",
      GITHUB_OUTPUT: path.join(temp, "output"),
      GITHUB_PATH: path.join(temp, "path"),
      GITHUB_RUN_ATTEMPT: number,
      GITHUB_RUN_ID: "12345678901",
      RUNNER_TEMP: temp,
      ...env,
    };

    const result = { code: 0, log: "" };
    for (const step of ACTION.runs.steps) {
      if (result.code !== 0 && !step.if?.includes("always()")) continue;
      if (step.if && !evaluate(step.if, context)) continue;
      if (step.uses) {
        if (!(isLost && step.uses.includes("/save@"))) this.#useCache(step.uses, expandAll(step.with, context));
        continue;
      }
      const { code, stdout, stderr } = await this.#runStep(step, context, job, cancelWhen);
      result.code ||= code;
      result.log += stdout + stderr;
    }
    const outputs = Object.entries(ACTION.outputs).map(([name, { value }]) => [name, expand(value, context)]);
    return { ...result, ...Object.fromEntries(outputs) };
  }

  #newMachine() {
    this.home = fs.mkdtempSync(path.join(this.#world.root, "home-"));
    this.clone = path.join(this.home, "clone");
    this.#world.git("clone", "--quiet", "--depth=1", `file://${this.#world.repo}`, this.clone);
    this.#world.git("-C", this.clone, "checkout", "--quiet", "--detach");
  }

  async #runStep(step, context, job, cancelWhen) {
    assert.doesNotMatch(step.run, /\$\{\{/, "an expression in a script would be run as code");
    for (const file of [job.GITHUB_OUTPUT, job.GITHUB_PATH]) fs.writeFileSync(file, "");
    const folder = path.join(this.clone, expand(step["working-directory"] ?? ".", context));
    const variables = Object.entries({ ...job, ...expandAll(step.env, context) }).map((pair) => pair.join("="));
    const shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step.run];
    const program = this.#world.start("env", ["-C", folder, ...variables, ...shell]);
    const isCancelled = () => step.name === "Run the task" && cancelWhen?.();
    await until(() => program.ended || isCancelled());
    await program.stop("SIGINT");

    const lines = (file) => fs.readFileSync(file, "utf8").split("\n").filter(Boolean);
    context.steps[step.id] = { outputs: Object.fromEntries(lines(job.GITHUB_OUTPUT).map((line) => line.split("="))) };
    job.PATH = [...lines(job.GITHUB_PATH), job.PATH].join(":");
    return program;
  }

  #useCache(action, { path: folder, key, "restore-keys": prefix }) {
    if (action.includes("/save@")) {
      assert.ok(!this.caches.has(key), "a cache cannot be replaced");
      this.caches.set(key, fs.mkdtempSync(path.join(this.#world.root, "cache-")));
      fs.cpSync(folder, this.caches.get(key), { recursive: true });
      return;
    }
    const found = [...this.caches.keys()].findLast((name) => name.startsWith(prefix));
    if (found) fs.cpSync(this.caches.get(found), folder, { recursive: true });
  }
}

function evaluate(expression, context) {
  const value = (text) => evaluate(text, context);
  if (expression.includes(" || ")) return expression.split(" || ").map(value).find(Boolean) ?? "";
  if (expression.includes(" && ")) return expression.split(" && ").every(value);
  if (expression.includes(" != ")) return new Set(expression.split(" != ").map(value)).size > 1;
  if (expression === "always()") return true;
  if (expression === "toJSON(matrix)") return JSON.stringify(context.matrix);
  if (expression.startsWith("'")) return expression.slice(1, -1);
  assert.match(expression, /^(github|inputs|steps)\.[\w.-]+$/);
  return expression.split(".").reduce((object, name) => object?.[name], context) ?? "";
}

const expand = (text, context) => text.replaceAll(/\$\{\{ (.+?) \}\}/g, (_, inner) => evaluate(inner, context));

const expandAll = (fields, context) =>
  Object.fromEntries(Object.entries(fields).map(([name, text]) => [name, expand(text, context)]));
