import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";

import { Message } from "../text/Code";

export interface ButtonProps {
  /** Without it, the button submits its form. */
  onPress?: () => void;
  look?: "primary" | "danger" | "quiet";
  /** It keeps the focus, which `disabled` would drop. */
  isOff?: boolean;
  label?: string;
  children: ComponentChildren;
}

/** The second click of a double click is ignored, since by then the button may stand for something else. */
export function Button({ onPress, look, isOff, label, children }: ButtonProps): VNode {
  const onClick = (event: MouseEvent) => (isOff || event.detail > 1 ? event.preventDefault() : onPress?.());
  return (
    <button
      type={onPress ? "button" : "submit"}
      class={`button ${look ?? ""}`}
      aria-disabled={isOff}
      aria-label={label}
      title={label}
      onClick={onClick}
    >
      {children}
    </button>
  );
}

/** False for a moment after `key` changes, so that a tap which was meant for something else approves nothing. */
export function useIsArmed(key: string | number): boolean {
  const [armed, setArmed] = useState<string | number>();
  useEffect(() => {
    const timer = setTimeout(() => setArmed(key), 400);
    return () => clearTimeout(timer);
  }, [key]);
  return armed === key;
}

interface ConfirmProps extends ButtonProps {
  onPress: () => void;
  question: string;
  consequence: string;
  verb: string;
}

/** A button that asks first. */
export function Confirm({ question, consequence, verb, onPress, ...button }: ConfirmProps): VNode {
  const [dialog, id] = [useRef<HTMLDialogElement>(null), useId()];
  const confirm = () => {
    dialog.current?.close();
    onPress();
  };
  return (
    <>
      <Button {...button} onPress={() => dialog.current?.showModal()} />
      <dialog ref={dialog} aria-labelledby={id}>
        <h2 id={id}>{question}</h2>
        <p>
          <Message text={consequence} />
        </p>
        <div class="buttons end">
          <Button onPress={() => dialog.current?.close()}>Not now</Button>
          <Button look={button.look === "primary" ? "primary" : "danger"} onPress={confirm}>
            {verb}
          </Button>
        </div>
      </dialog>
    </>
  );
}
