import type { VNode } from "preact";

import { param, setParam } from "../state/address";

interface Props {
  label: string;
  /** The parameter of the address that holds the choice. */
  name: string;
  /** Each value with its words. The empty value is the default. */
  options: [string, string][];
}

export function Choices({ label, name, options }: Props): VNode {
  return (
    <div class="choices" role="group" aria-label={label}>
      {options.map(([value, words]) => (
        <button type="button" aria-pressed={param(name) === value} onClick={() => setParam(name, value)}>
          {words}
        </button>
      ))}
    </div>
  );
}

export function Select({ label, name, options }: Props): VNode {
  return (
    <select aria-label={label} value={param(name)} onChange={(event) => setParam(name, event.currentTarget.value)}>
      {options.map(([value, words]) => (
        <option value={value}>{words}</option>
      ))}
    </select>
  );
}
