// All work, as the server's overview has it. It is kept between views, so that Back finds the board as it was.

import { signal } from "@preact/signals";
import { useLayoutEffect } from "preact/hooks";

import { type ApiError, signInKey } from "../api/client";
import { follow } from "../api/stream";
import type { OverviewRow, OverviewUpdate, Repository } from "../api/types";
import { setWaitingCount } from "../state/title";

export interface Overview {
  rows: ReadonlyMap<string, OverviewRow>;
  repositories: Repository[];
  problems: string[];
}

const overview = signal<Overview>();
const error = signal<ApiError>();

// The next person to sign in may see other work.
signInKey.subscribe(() => (overview.value = undefined));

export function useOverview(): [Overview | undefined, ApiError | undefined] {
  useLayoutEffect(() => {
    let rows = new Map<string, OverviewRow>();
    return follow<OverviewUpdate>({
      path: () => "/overview",
      onOpen: () => (rows = new Map()),
      onEvent: ({ repositories, problems, ...update }) => {
        for (const key of update.removed) rows.delete(key);
        for (const row of update.rows) rows.set(row.key, row);
        [overview.value, error.value] = [{ rows: new Map(rows), repositories, problems }, undefined];
        setWaitingCount([...rows.values()].filter((row) => row.needs_person).length);
      },
      onError: (failure) => (error.value = failure),
    });
  }, []);
  return [overview.value, error.value];
}
