import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

import { Button } from "../ui/Button";
import { Icon } from "../ui/Icon";
import { type Comment, type Comments, keyOf, placeOf } from "./comments";

/** Only a comment that was just asked for takes the focus, and not one that scrolls into view. */
let wanted: { key: string; opener: HTMLElement } | undefined;

export function openComment(comments: Comments, blank: Comment, opener: HTMLElement): void {
  const key = keyOf(blank);
  wanted = { key, opener };
  const others = comments.value.filter((it) => it.text.trim() && keyOf(it) !== key);
  comments.value = [...others, { ...(comments.value.find((it) => keyOf(it) === key) ?? blank) }];
}

export function CommentBox({ comment, comments }: { comment: Comment; comments: Comments }): VNode {
  const [area, opener, key] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLElement>(null), keyOf(comment)];
  useLayoutEffect(() => {
    if (wanted?.key !== key) return;
    [opener.current, wanted] = [wanted.opener, undefined];
    area.current?.focus();
  });
  const remove = () => {
    opener.current?.focus();
    comments.value = comments.value.filter((it) => keyOf(it) !== key);
  };
  return (
    <div class="comment">
      <textarea
        ref={area}
        rows={2}
        aria-label={`Comment on ${placeOf(comment)}`}
        placeholder="What should change here?"
        value={comment.text}
        onInput={({ currentTarget: { value: text } }) =>
          (comments.value = comments.value.map((it) => (keyOf(it) === key ? { ...it, text } : it)))
        }
        onKeyDown={({ key }) => key === "Escape" && (comment.text.trim() ? opener.current?.focus() : remove())}
      />
      <Button look="quiet" label="Delete the comment" onPress={remove}>
        <Icon name="cross" />
      </Button>
    </div>
  );
}
