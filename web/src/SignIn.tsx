// Signing in, by a link or a credential, and signing out.

import { signal } from "@preact/signals";
import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { api, type ApiError, asApiError, dataOf, needsSignIn, signInKey } from "./api/client";
import { HOME } from "./state/address";
import { forget } from "./state/stored";
import { useTitle } from "./state/title";
import { useAction } from "./state/useAction";
import { Button } from "./ui/Button";
import { Form } from "./ui/Form";
import { Icon } from "./ui/Icon";
import { Problem } from "./ui/Notice";

/** Only shown if the browser turns out not to be signed in anyway. */
const linkError = signal<ApiError>();

// Another tab may have signed in.
signInKey.subscribe(() => (needsSignIn.value = false));

async function signIn(body: { link: string } | { credential: string }): Promise<void> {
  signInKey.value = (await dataOf(api.POST("/sign-in", { body }))).key;
}

export async function redeemLink(): Promise<void> {
  const link = /^#link=(.+)/.exec(location.hash)?.[1];
  if (!link) return;
  history.replaceState(null, "", location.pathname + location.search);
  await signIn({ link }).catch((error: unknown) => (linkError.value = asApiError(error)));
}

export function SignIn(): VNode {
  const [credential, setCredential] = useState("");
  const action = useAction();
  useTitle("Sign in");
  return (
    <main class="sign-in">
      <img src={`${HOME}icon.svg`} alt="" width={44} height={44} />
      <h1>Sign in to Sprag</h1>
      <p class="muted">
        Run <code>sprag web</code> on the server's machine, and open the link that it prints. Or, if the server has one:
      </p>
      <Problem error={action.error ?? linkError.value} />
      <Form class="fields" onSubmit={() => action.run(() => signIn({ credential }))}>
        <label>
          Password or token
          <input
            type="password"
            autocomplete="current-password"
            required
            value={credential}
            onInput={(event) => setCredential(event.currentTarget.value)}
          />
        </label>
        <Button look="primary" isOff={action.isBusy}>
          Sign in
        </Button>
      </Form>
    </main>
  );
}

export function SignOut(): VNode {
  const action = useAction();
  const signOut = async () => {
    await api.POST("/sign-out");
    // The next person at this browser must find no drafts.
    forget();
    location.assign(HOME);
  };
  return (
    <Button look="quiet" label="Sign out" onPress={() => action.run(signOut)}>
      <Icon name="leave" />
    </Button>
  );
}
