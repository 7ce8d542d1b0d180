// What a task or a session waits for: requests for permission, and questions.

import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import type { Answer, PendingQuestion, PermissionRequest } from "../api/types";
import { Diff } from "../diff/File";
import { ownActions, useAction } from "../state/useAction";
import { revealed } from "../text/escapes";
import { Button, useIsArmed } from "../ui/Button";
import { Form } from "../ui/Form";
import { Notice, Problem } from "../ui/Notice";
import { Input } from "./CallView";
import type { Work } from "./work";

const ANSWERED_ELSEWHERE = "Somebody else answered first, or it was withdrawn. The conversation shows what happened.";

export function Asks({ work }: { work: Work }): VNode {
  const { pending_permissions: requests, pending_question: question } = work.asks;
  // One at a time, so that the buttons stay where they are.
  const id = requests[0]?.id ?? question?.id ?? "";
  const action = useAction(work.refresh);
  const shown = useRef({ id, ownActions: ownActions() });
  const [wasTaken, setTaken] = useState(false);
  useEffect(() => {
    // A message or a cancel closes a request too.
    setTaken(Boolean(shown.current.id) && shown.current.id !== id && shown.current.ownActions === ownActions());
    shown.current = { id, ownActions: ownActions() };
  }, [id]);
  const isOff = !useIsArmed(id) || action.isBusy;
  const answer = (body: Answer) => {
    if (!isOff) action.run(() => work.answer(body));
  };
  const wasLate = action.error?.code === "already_answered" || action.error?.code === "not_found";
  return (
    <div class="asks" aria-live="polite" tabIndex={-1} data-keeps-focus>
      {wasTaken || wasLate ? <Notice tone="muted">{ANSWERED_ELSEWHERE}</Notice> : <Problem error={action.error} />}
      {requests[0] ? (
        <Request key={id} request={requests[0]} more={requests.length - 1} isOff={isOff} answer={answer} />
      ) : (
        question && <Questions key={id} pending={question} isOff={isOff} answer={answer} />
      )}
    </div>
  );
}

interface Answering {
  isOff: boolean;
  answer: (body: Answer) => void;
}

function Request({ request, more, isOff, answer }: Answering & { request: PermissionRequest; more: number }): VNode {
  const [reason, setReason] = useState("");
  const request_id = request.id;
  const remembered = request.needs.flatMap((need) => need.remember.map((pattern) => `${need.permission} ${pattern}`));
  return (
    <section class="ask" aria-label="Request for permission">
      <h2>
        Allow <code>{request.tool}</code>? {more > 0 && <small>{more} more after this</small>}
      </h2>
      {(!request.diff || request.tool === "bash") && <Input tool={request.tool} input={request.input} />}
      {request.diff && <Diff text={request.diff} />}
      <dl class="needs">
        {request.needs.map(({ permission, subjects }) => (
          <div>
            <dt>Needs {permission}</dt>
            <dd>
              {subjects.map((subject) => (
                <code>{revealed(subject)}</code>
              ))}
            </dd>
          </div>
        ))}
        {remembered.length > 0 && (
          <div>
            <dt>“Always” allows</dt>
            <dd>
              {remembered.map((rule) => (
                <code>{revealed(rule)}</code>
              ))}{" "}
              for the rest of this session
            </dd>
          </div>
        )}
      </dl>
      <div class="buttons">
        <Button look="primary" isOff={isOff} onPress={() => answer({ request_id, decision: "allow_once" })}>
          Approve
        </Button>
        {remembered.length > 0 && (
          <Button isOff={isOff} onPress={() => answer({ request_id, decision: "allow_rule" })}>
            Always
          </Button>
        )}
        <Form
          class="deny"
          onSubmit={() => answer({ request_id, decision: "deny", reason: reason.trim() || undefined })}
        >
          <input
            aria-label="Reason for denying"
            placeholder="Or say what to do instead"
            value={reason}
            onInput={(event) => setReason(event.currentTarget.value)}
          />
          <Button look="danger" isOff={isOff}>
            Deny
          </Button>
        </Form>
      </div>
    </section>
  );
}

function Questions({ pending, isOff, answer }: Answering & { pending: PendingQuestion }): VNode {
  const [replies, setReplies] = useState(pending.questions.map(() => ({ chosen: [] as string[], own: "" })));
  const answers = replies.map(({ chosen, own }) => (own.trim() ? [...chosen, own.trim()] : chosen));
  const isComplete = answers.every((parts) => parts.length > 0);
  return (
    <Form class="ask" label="Question" onSubmit={() => isComplete && answer({ question_id: pending.id, answers })}>
      {pending.questions.map(({ question, options, multiple }, at) => {
        const { chosen = [], own = "" } = replies[at] ?? {};
        const set = (chosen: string[], own: string) => setReplies(replies.with(at, { chosen, own }));
        const toggled = (label: string) =>
          chosen.includes(label) ? chosen.filter((it) => it !== label) : [...chosen, label];
        return (
          <fieldset>
            <legend>{question}</legend>
            {options.map(({ label, description }) => (
              <label class="option">
                <input
                  type={multiple ? "checkbox" : "radio"}
                  name={`question-${at}`}
                  checked={chosen.includes(label)}
                  onChange={() => (multiple ? set(toggled(label), own) : set([label], ""))}
                />
                <span>
                  {label} <small>{description}</small>
                </span>
              </label>
            ))}
            <input
              aria-label="Your own answer"
              placeholder="Or your own answer"
              value={own}
              onInput={(event) => set(multiple ? chosen : [], event.currentTarget.value)}
            />
          </fieldset>
        );
      })}
      <div class="buttons">
        <Button look="primary" isOff={isOff || !isComplete}>
          Answer
        </Button>
      </div>
    </Form>
  );
}
