import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";

import type { OverviewRow, Repository } from "../api/types";
import { HOME, hrefOf, param, setParam } from "../state/address";
import { useTitle } from "../state/title";
import { Code, Message } from "../text/Code";
import { sentence, shortName } from "../text/format";
import { Choices, Select } from "../ui/Choices";
import { stepAmong } from "../ui/focus";
import { Icon } from "../ui/Icon";
import { Notice, Pending, Problem } from "../ui/Notice";
import { type Overview, useOverview } from "./overview";
import { Rows } from "./Rows";

const STAGES = { waiting: "Needs you", active: "Active", done: "To review", ended: "Ended" };
type Stage = keyof typeof STAGES;
const ORDER = Object.keys(STAGES) as Stage[];
const KIND_WORDS = { task: "task", run: "gate run", session: "session" };

function stageOf({ needs_person, state }: OverviewRow): Stage {
  if (needs_person) return "waiting";
  if (state === "running" || state === "paused" || state === "queued") return "active";
  return state === "done" ? "done" : "ended";
}

/** Rows that are still changing go by when they began, so that they stay where they are. */
function inOrder(a: OverviewRow, b: OverviewRow): number {
  const stage = stageOf(a);
  const within = stage === "ended" ? b.updated_at - a.updated_at : a.created_at - b.created_at;
  const queuedLast = Number(a.state === "queued") - Number(b.state === "queued");
  return ORDER.indexOf(stage) - ORDER.indexOf(stageOf(b)) || queuedLast || within || a.key.localeCompare(b.key);
}

export function Board(): VNode {
  const [overview, error] = useOverview();
  useTitle("Board");
  if (!overview) return <Pending error={error} />;
  return (
    <div class="page">
      <Problem error={error} />
      {overview.problems.map((problem) => (
        <Notice tone="attention">
          <Message text={sentence(problem)} />
        </Notice>
      ))}
      {overview.rows.size > 0 ? <Work overview={overview} /> : <Welcome />}
    </div>
  );
}

function Work({ overview: { rows, repositories } }: { overview: Overview }): VNode {
  const names = new Map(repositories.map(({ id, path }) => [id, shortName(path, repositories)]));
  const [words, chosen, stage] = [
    param("q").toLowerCase().split(" ").filter(Boolean),
    param("repository"),
    param("show"),
  ];
  const matches = (row: OverviewRow) => {
    const text = [row.title, row.id, row.note, row.state, KIND_WORDS[row.kind], names.get(row.project_id)].join(" ");
    return (!chosen || row.project_id === chosen) && words.every((word) => text.toLowerCase().includes(word));
  };
  const found = [...rows.values()].filter(matches).sort(inOrder);
  const shown = found.filter((row) => !stage || stageOf(row) === stage);
  const count = (stage: Stage) => found.filter((row) => stageOf(row) === stage).length;
  const [waiting, others] = [shown.filter((row) => row.needs_person), shown.filter((row) => !row.needs_person)];
  const byRepository = repositories
    .map((repository) => ({ repository, rows: others.filter((row) => row.project_id === repository.id) }))
    .flatMap((group) => (group.rows[0] ? [{ ...group, first: group.rows[0] }] : []))
    .sort((a, b) => inOrder(a.first, b.first));
  return (
    <>
      <h1 class="unseen">Board</h1>
      <div class="toolbar">
        <Search />
        {repositories.length > 1 && (
          <Select label="Repository" name="repository" options={[["", "All repositories"], ...names]} />
        )}
        <Choices
          label="Show"
          name="show"
          options={[["", "All"], ...ORDER.map((it): [string, string] => [it, `${STAGES[it]} ${count(it)}`])]}
        />
      </div>
      <div onKeyDown={stepAmong("a.row")}>
        {waiting.length > 0 && (
          <section class="group needs-you" aria-label="Needs you">
            <div class="group-head">
              <h2>Needs you</h2>
              <span class="count attention">{waiting.length}</span>
            </div>
            <Rows rows={waiting} repositoryNames={names.size > 1 ? names : undefined} />
          </section>
        )}
        {byRepository.map(({ repository, rows }) => (
          <Group key={repository.id} repository={repository} name={names.get(repository.id) ?? ""} rows={rows} />
        ))}
      </div>
      {shown.length === 0 && (
        <p class="empty" role="status">
          Nothing matches. <a href={HOME}>Show everything</a>.
        </p>
      )}
    </>
  );
}

function Group({ repository, name, rows }: { repository: Repository; name: string; rows: OverviewRow[] }): VNode {
  return (
    <section class="group" aria-label={repository.path}>
      <div class="group-head">
        <h2>{name}</h2>
        <span class="count">{rows.length.toLocaleString("en")}</span>
        <span class="path">{repository.path}</span>
      </div>
      <Rows rows={rows} />
    </section>
  );
}

function Search(): VNode {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  return (
    <div class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        aria-label="Search"
        aria-keyshortcuts="/"
        placeholder="Search"
        value={param("q")}
        onInput={(event) => setParam("q", event.currentTarget.value)}
      />
      <kbd aria-hidden="true">/</kbd>
    </div>
  );
}

function Welcome(): VNode {
  return (
    <div class="empty welcome">
      <h1>Hand over your first task</h1>
      <p>
        A task works in a checkout of its own while you do something else. Its questions and its diff show up here, and
        you land it when you like it.
      </p>
      <a class="button primary" href={hrefOf("new")}>
        <Icon name="plus" /> Write a task
      </a>
      <p>Or, in your repository:</p>
      <Code language="bash" text={'sprag task add --verify "npm test" "fix the flaky login test"'} />
    </div>
  );
}
