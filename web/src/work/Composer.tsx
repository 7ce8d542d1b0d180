import type { VNode } from "preact";

import { stored } from "../state/stored";
import { useAction } from "../state/useAction";
import { Button } from "../ui/Button";
import { Form } from "../ui/Form";
import { Problem } from "../ui/Notice";
import { sendOnce, type Work } from "./work";

export function Composer({ work }: { work: Work }): VNode {
  const [draft, action] = [stored(`draft:${work.session}`, ""), useAction()];
  const send = async () => {
    const text = draft.value;
    await sendOnce(work, text);
    // More may have been typed meanwhile.
    if (draft.value.startsWith(text)) draft.value = draft.value.slice(text.length);
  };
  const isEmpty = !draft.value.trim();
  return (
    <div class="dock">
      <Problem error={action.error} />
      <Form class="composer" onSubmit={() => isEmpty || action.run(send)}>
        <textarea
          rows={1}
          aria-label="Message"
          aria-keyshortcuts="Control+Enter Meta+Enter"
          placeholder={promptFor(work)}
          value={draft.value}
          onInput={(event) => (draft.value = event.currentTarget.value)}
        />
        <Button look="primary" isOff={isEmpty || action.isBusy}>
          Send
        </Button>
      </Form>
    </div>
  );
}

function promptFor({ asks, isBusy }: Work): string {
  if (asks.pending_permissions.length > 0 || asks.pending_question) return "Or write a message instead";
  return isBusy ? "Steer it while it works" : "Send a message";
}
