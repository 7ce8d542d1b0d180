// Calls the native API, and keeps track of whether it can be reached and whether this browser may use it.

import { signal } from "@preact/signals";
import createClient from "openapi-fetch";

import { stored } from "../state/stored";
import type { paths } from "./schema";

/** The half of a sign-in that other ports of this host cannot get at, as they can at its cookie. */
export const signInKey = stored("key", "");
export const needsSignIn = signal(false);
export const isOffline = signal(false);

export class ApiError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

const UNREACHABLE = "the server cannot be reached, so this may not have arrived; it is safe to try again";

export const api = createClient<paths>({ baseUrl: location.origin, fetch: send });

/** Any answer but a success is thrown. */
export async function send(request: Request): Promise<Response> {
  request.headers.set("Sprag-Key", signInKey.peek() || "none");
  const response = await fetch(request).catch((error: unknown) => {
    if (request.signal.aborted) throw error;
    return undefined;
  });
  if (response?.ok) {
    isOffline.value = false;
    return response;
  }
  // A proxy answers for a server that is down, and not in the API's words.
  const refusal = (await response?.json().catch(() => undefined)) as { code?: string; message?: string } | undefined;
  isOffline.value = !refusal?.code;
  if (refusal?.code === "unauthorized" || refusal?.code === "foreign_process") needsSignIn.value = true;
  throw new ApiError(refusal?.code ?? "unreachable", refusal?.message ?? UNREACHABLE);
}

export async function dataOf<T>(call: Promise<{ data?: T }>): Promise<T> {
  // `send` has thrown unless there is data.
  return (await call).data as T;
}

export function asApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError("unreachable", UNREACHABLE);
}

/** For what is tried again by itself. The page as a whole says when the server is out of reach. */
export function unlessOffline(error: unknown): ApiError | undefined {
  return error instanceof ApiError && error.code !== "unreachable" ? error : undefined;
}

/** For idempotency keys. `randomUUID` is missing on a page that is served by plain HTTP. */
export function randomHex(bytes: number): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (it) => it.toString(16).padStart(2, "0")).join("");
}
