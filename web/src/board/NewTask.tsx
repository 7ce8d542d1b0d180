import type { TargetedEvent, VNode } from "preact";

import { api, dataOf, randomHex } from "../api/client";
import { hrefOf, navigate } from "../state/address";
import { stored } from "../state/stored";
import { useTitle } from "../state/title";
import { useAction } from "../state/useAction";
import { Button } from "../ui/Button";
import { Form } from "../ui/Form";
import { Pending, Problem } from "../ui/Notice";
import { useOverview } from "./overview";

const BLANK = {
  folder: "",
  prompt: "",
  verify: "",
  approval: "rules",
  name: "",
  from: "",
  model: "",
  maxCost: "",
  land: "",
  /** Ends the name that is made from the prompt. It stays until the draft changes, so a second try adds nothing. */
  suffix: "",
};
type Draft = typeof BLANK;

const draft = stored("new-task", BLANK);

function nameOf({ name, prompt, suffix }: Draft): string {
  const words = prompt
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .match(/[a-z0-9]{1,12}/g) ?? ["task"];
  return name.trim() || [...words.slice(0, 4), suffix].join("-");
}

async function add(task: Draft): Promise<void> {
  const { id } = await dataOf(api.POST("/projects/open", { body: { path: task.folder.trim() } }));
  const body = {
    id: nameOf(task),
    prompt: task.prompt,
    contract: task.verify.trim() ? { verify: task.verify } : undefined,
    auto: task.approval === "auto",
    from: task.from.trim() || undefined,
    model: task.model.trim() || undefined,
    limits: task.maxCost ? { max_cost_usd: Number(task.maxCost) } : undefined,
    land: Boolean(task.land),
  };
  const baseline = task.approval === "all" ? "read_only" : "trusting";
  await api.POST("/projects/{id}/tasks", { params: { path: { id } }, body: { tasks: [body], baseline } });
  // The next task is likely to be for the same repository, and checked the same way.
  draft.value = { ...BLANK, folder: task.folder, verify: task.verify };
  navigate(hrefOf("tasks", id, body.id));
}

export function NewTask(): VNode {
  const [overview, error] = useOverview();
  const action = useAction();
  useTitle("New task");
  if (!overview) return <Pending error={error} />;
  const known = overview.repositories.filter((repository) => repository.is_git);
  const task = {
    ...draft.value,
    folder: draft.value.suffix ? draft.value.folder : draft.value.folder || (known[0]?.path ?? ""),
  };
  const set = (change: Partial<Draft>) => (draft.value = { ...task, ...change, suffix: randomHex(2) });
  const field = (name: keyof Draft) => ({
    value: task[name],
    onInput: (event: TargetedEvent<HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement>) =>
      set({ [name]: event.currentTarget.value }),
  });
  const code = { class: "mono", autocapitalize: "off", autocorrect: "off", spellcheck: false } as const;
  return (
    <div class="page narrow">
      <h1>New task</h1>
      <Form class="fields" onSubmit={() => action.run(() => add(task))}>
        <label>
          What should be done?
          <textarea required autofocus rows={6} placeholder="Fix the flaky login test" {...field("prompt")} />
        </label>
        <label>
          Repository <small>A folder on the server's machine.</small>
          <input required list="repositories" {...code} {...field("folder")} />
        </label>
        <datalist id="repositories">
          {known.map(({ path }) => (
            <option value={path} />
          ))}
        </datalist>
        <label>
          Check <small>Optional. The task is done only once this command passes.</small>
          <input placeholder="npm test" {...code} {...field("verify")} />
        </label>
        <label>
          Ask me
          <select {...field("approval")}>
            <option value="rules">Only where my rules say so</option>
            <option value="all">Before every edit and command</option>
            <option value="auto">Only for what leaves the sandbox</option>
          </select>
        </label>
        <details open={Boolean(task.name || task.from || task.model || task.maxCost || task.land) || undefined}>
          <summary>More options</summary>
          <div class="fields two">
            <label>
              Name <input placeholder="Made from the task" maxLength={64} {...code} {...field("name")} />
            </label>
            <label>
              Start from <input placeholder="HEAD" {...code} {...field("from")} />
            </label>
            <label>
              Model <input placeholder="provider/model" {...code} {...field("model")} />
            </label>
            <label>
              Budget in dollars <input type="number" min="0.01" step="any" placeholder="None" {...field("maxCost")} />
            </label>
            <label class="option">
              <input
                type="checkbox"
                checked={Boolean(task.land)}
                onChange={() => set({ land: task.land ? "" : "yes" })}
              />
              Land it as soon as it is done
            </label>
          </div>
        </details>
        <Problem error={action.error} />
        <div class="buttons">
          <Button look="primary" isOff={action.isBusy}>
            Add task
          </Button>
        </div>
      </Form>
    </div>
  );
}
