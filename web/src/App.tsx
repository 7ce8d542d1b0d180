// The frame around every view, and which view an address has.

import { effect } from "@preact/signals";
import type { VNode } from "preact";
import { useEffect, useErrorBoundary, useRef } from "preact/hooks";

import { isOffline, needsSignIn, signInKey } from "./api/client";
import { Board } from "./board/Board";
import { NewTask } from "./board/NewTask";
import { RunPage } from "./gate/RunPage";
import { SignIn, SignOut } from "./SignIn";
import { address, HOME, hrefOf } from "./state/address";
import { stored } from "./state/stored";
import { waitingCount } from "./state/title";
import { Stats } from "./stats/Stats";
import { Button } from "./ui/Button";
import { Icon } from "./ui/Icon";
import { NotFound, Notice } from "./ui/Notice";
import { SessionPage } from "./work/SessionPage";
import { TaskPage } from "./work/TaskPage";

/** The theme is the system's unless this is set. */
const theme = stored<"" | "light" | "dark">("theme", "");
effect(() => void (document.documentElement.style.colorScheme = theme.value));

function switchTheme(): void {
  theme.value = theme.value ? "" : matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
}

export function App(): VNode {
  const [section = "", ...rest] = address.value.pathname.slice(HOME.length).split("/");
  const [main, page] = [useRef<HTMLElement>(null), [section, ...rest.slice(0, section === "sessions" ? 1 : 2)].join()];
  const firstPage = useRef(page);
  useEffect(() => {
    // The link that had the focus is gone, and a screen reader should start at the new view.
    if (page !== firstPage.current && !main.current?.contains(document.activeElement)) {
      main.current?.focus({ preventScroll: true });
    }
    firstPage.current = page;
  }, [page]);
  if (needsSignIn.value) return <SignIn />;
  const current = (name: string) => (section === name ? "page" : undefined);
  return (
    <>
      <header class="top">
        <a class="brand" href={HOME} aria-label="Sprag">
          <img src={`${HOME}icon.svg`} alt="" width={24} height={24} />
          <span>Sprag</span>
        </a>
        <nav aria-label="Main">
          <a href={HOME} aria-current={current("")}>
            Board <WaitingCount />
          </a>
          <a href={hrefOf("stats")} aria-current={current("stats")}>
            Stats
          </a>
        </nav>
        <Button look="quiet" label="Switch between light and dark" onPress={switchTheme}>
          <Icon name="theme" />
        </Button>
        {signInKey.value && <SignOut />}
        <a class="button primary" href={hrefOf("new")}>
          <Icon name="plus" /> <span>New task</span>
        </a>
      </header>
      <main ref={main} tabIndex={-1} data-keeps-focus>
        {isOffline.value && (
          <div class="offline" role="status">
            The server cannot be reached. Trying again; if it has stopped, run <code>sprag web</code>.
          </div>
        )}
        <View key={page} section={section} parts={rest} />
      </main>
    </>
  );
}

function WaitingCount(): VNode | null {
  if (!waitingCount()) return null;
  return (
    <span class="count attention">
      {waitingCount()}
      <span class="unseen"> waiting</span>
    </span>
  );
}

function View({ section, parts }: { section: string; parts: string[] }): VNode {
  const [failure] = useErrorBoundary() as [unknown, unknown];
  if (failure) return <Notice tone="bad">This view has failed. Reload the page; your work is not affected.</Notice>;
  const [first, second, third] = parts.map(decodeURIComponent);
  if (section === "") return <Board />;
  if (section === "new") return <NewTask />;
  if (section === "stats") return <Stats />;
  if (section === "sessions" && first) return <SessionPage id={first} tab={second} />;
  if (section === "tasks" && first && second) return <TaskPage project={first} id={second} tab={third} />;
  if (section === "runs" && first && second) return <RunPage project={first} id={second} />;
  return <NotFound />;
}
