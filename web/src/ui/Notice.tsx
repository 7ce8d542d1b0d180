import type { ComponentChildren, VNode } from "preact";

import type { ApiError } from "../api/client";
import { HOME } from "../state/address";
import { Message } from "../text/Code";
import { sentence } from "../text/format";
import type { Tone } from "./State";

export function Notice({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return (
    <div class={`notice tone-${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  );
}

export function Problem({ error }: { error: ApiError | undefined }): VNode | null {
  if (!error) return null;
  return (
    <Notice tone="bad">
      <Message text={sentence(error.message)} />
    </Notice>
  );
}

/** Stands in for what has not come yet, or cannot. */
export function Pending({ error }: { error: ApiError | undefined }): VNode {
  if (error?.code === "not_found") return <NotFound />;
  if (error) return <Problem error={error} />;
  return (
    <p class="loading" role="status">
      Loading…
    </p>
  );
}

export function NotFound(): VNode {
  return (
    <div class="empty">
      <h1>Nothing is here</h1>
      <p>
        It may have been removed, or belong to somebody else. <a href={HOME}>Go to the board</a>.
      </p>
    </div>
  );
}
