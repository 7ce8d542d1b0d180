// Undo and redo of the latest turn.

import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { api, dataOf } from "../api/client";
import type { Rewound } from "../api/types";
import { useAction } from "../state/useAction";
import { Message } from "../text/Code";
import { plural, sentence } from "../text/format";
import { Button, Confirm } from "../ui/Button";
import { Icon } from "../ui/Icon";
import { Notice, Problem } from "../ui/Notice";
import type { Transcript } from "./transcript";
import type { Work } from "./work";

export function Rewind({ work, transcript }: { work: Work; transcript: Transcript }): VNode {
  const action = useAction(work.refresh);
  const [done, setDone] = useState<{ words: string; omissions: string[]; version: number }>();
  const version = transcript.version.value;
  const latest = transcript.turns.findLast((turn) => turn.standing.value === "in effect");
  const params = { path: { id: work.session } };
  const rewind = (verb: string, call: () => Promise<{ data?: Rewound }>) =>
    action.run(async () => {
      const { files, unlisted, omissions } = await dataOf(call());
      setDone({ words: `${verb}: ${plural(files.length + unlisted, "file")} changed.`, omissions, version });
    });
  const undo = () => api.POST("/sessions/{id}/undo", { params, body: { message_id: latest?.id } });
  return (
    <div class="rewind" tabIndex={-1} data-keeps-focus>
      <Problem error={action.error} />
      {done?.version === version && !action.error && (
        <Notice tone={done.omissions.length > 0 ? "attention" : "muted"}>
          <Message text={[done.words, ...done.omissions.map(sentence)].join(" ")} />
        </Notice>
      )}
      <div class="buttons">
        {latest && !work.isBusy && (
          <Confirm
            look="quiet"
            question="Undo the last turn?"
            consequence="Its changes to files are taken back, and the model forgets it. You can redo it until the next message."
            verb="Undo"
            isOff={action.isBusy}
            onPress={() => rewind("Undone", undo)}
          >
            <Icon name="undo" /> Undo the last turn
          </Confirm>
        )}
        {!work.isBusy && transcript.turns.some((turn) => turn.standing.value === "undone") && (
          <Button
            look="quiet"
            isOff={action.isBusy}
            onPress={() => rewind("Redone", () => api.POST("/sessions/{id}/redo", { params }))}
          >
            Redo
          </Button>
        )}
      </div>
    </div>
  );
}
