//! Background jobs: each end is reported once, and no job outlives what it belongs to.

use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::agents::task;
use crate::client::Client;
use crate::model::{Step, bash, call, messages, say};
use crate::tmux::Tmux;
use crate::world::{API_KEY, World, finish, signal, until};

/// Runs until the file `.git/go` exists.
const GATED: &str = "echo $$ >> .git/pid; until [ -e .git/go ]; do sleep 0.02; done";
const STARTED: &str = "until [ -s .git/pid ]; do sleep 0.02; done";

fn background(command: &str) -> Step {
    call("bash", json!({"command": command, "background": true}))
}

fn job(action: &str, id: u32) -> Step {
    call("job", json!({"action": action, "id": id}))
}

fn type_in(text: &str) -> Step {
    call("job", json!({"action": "type", "id": 1, "text": text}))
}

impl World {
    /// The messages in the user's role in the latest request that contain `words`.
    fn notes_with(&self, words: &str) -> Vec<String> {
        let request = self.model.requests().pop().unwrap_or(json!({"messages": []}));
        let notes = messages(&request).iter().filter(|message| message["role"] == "user");
        notes
            .filter_map(|message| message["content"].as_str())
            .filter(|it| it.contains(words))
            .map(Into::into)
            .collect()
    }

    async fn reports(&self) -> Vec<String> {
        until("a report", async || Some(self.notes_with("This is its last output")).filter(|it| !it.is_empty())).await
    }

    /// A server with an idle session, whose job runs `before`, waits for `.git/go` and then runs `after`.
    async fn serve_job(&self, before: &str, after: &str) -> (Client, String) {
        let client = self.serve().await;
        let session = client.trusted_session().await;
        let steps = [background(&format!("{before}; {GATED}; {after}")), bash(STARTED), say("waiting")];
        client.send(&session, &self.model.script(steps)).await;
        assert_eq!(client.answer(&session).await, "waiting");
        (client, session)
    }

    fn is_alive(&self, pid_file: &str) -> bool {
        let state =
            std::process::Command::new("ps").args(["-o", "stat=", "-p", self.file(pid_file).unwrap().trim()]).output();
        !matches!(state.unwrap().stdout.trim_ascii().first(), None | Some(b'Z'))
    }
}

fn count(events: &[Value], kind: &str) -> usize {
    events.iter().filter(|event| event["type"] == kind).count()
}

#[tokio::test]
async fn a_job_returns_at_once_and_the_next_request_has_its_end() {
    let world = World::new().await;
    let command = format!("{GATED}; seq 5000; echo failed-$((6 * 7)); exit 7");
    let start = call("bash", json!({"command": command, "run_in_background": true}));
    let results = world.play([start, job("read", 1), bash("touch .git/go"), job("wait", 1), job("read", 2)]).await;
    assert!(results[0].starts_with("[Started as job 1.") && results[1].contains("still running"), "{results:?}");
    assert!(results[4].contains("no such job"), "{results:?}");
    let [report] = &world.reports().await[..] else { panic!("one report") };
    assert!(report.contains("5000\nfailed-42\n[Exit code 7]") && report.len() < 7000, "{report}");
    assert!(std::fs::read_to_string(report.rsplit(' ').next().unwrap()).unwrap().starts_with("1\n2\n"));
}

#[tokio::test]
async fn an_end_wakes_an_idle_session_once_across_a_crash_and_can_be_undone() {
    let world = World::new().await;
    let (mut client, session) = world.serve_job("true", "echo bye > README.md; echo built-$((6 * 7))").await;
    client.server.kill().await.unwrap();
    world.put(".git/go", "");
    world.wait_for_death(".git/pid").await;
    let client = world.serve().await;
    assert!(world.reports().await[0].contains("built-42\n[Exit code 0]"));
    assert_eq!(client.answer(&session).await, "end");

    let client = world.restart(client).await;
    client.send(&session, "and now?").await;
    let mut stream = client.events(&format!("{session}/events")).await;
    let mut events = Vec::new();
    for _ in 0..3 {
        events.extend(stream.through("turn_finished").await);
    }
    assert_eq!((count(&events, "job_ended"), count(&events, "message_accepted")), (1, 3));
    assert_eq!((world.notes_with("and now?").len(), world.notes_with("built-42").len()), (1, 1));
    assert_eq!(world.file(".git/pid").unwrap().lines().count(), 1);
    for _ in 0..3 {
        client.post(&format!("{session}/undo"), json!({})).await;
    }
    assert_eq!(world.file("README.md").unwrap(), "hello\n");
}

#[tokio::test]
async fn an_end_is_not_lost_to_a_guard_of_messages_or_to_undoing_the_turn_that_it_woke() {
    let mut world = World::new().await;
    world.hook("UserPromptSubmit", "", "! grep -q 'has ended' || exit 2");
    let (client, session) = world.serve_job("true", "echo built-$((6 * 7))").await;
    world.put(".git/go", "");
    world.reports().await;
    assert_eq!(client.answer(&session).await, "end");
    client.post(&format!("{session}/undo"), json!({})).await;
    client.send(&session, &world.model.script([say("next")])).await;
    assert_eq!(client.answer(&session).await, "next");
    assert_eq!((world.notes_with("[Job 1 has ended]").len(), world.notes_with("built-42").len()), (0, 1));
}

#[tokio::test]
async fn the_native_api_lists_reads_and_stops_jobs() {
    let world = World::new().await;
    world.put("key.txt", API_KEY);
    let (client, session) = world.serve_job("cat key.txt; echo", "true").await;
    let listed = &client.get(&format!("{session}/jobs")).await["jobs"];
    assert!(listed[0]["state"] == "running" && listed[0]["id"] == 1 && listed[1].is_null(), "{listed}");
    let path = format!("{session}/jobs/1");
    until("its output", async || (client.get(&path).await["output"] == "[secret hidden]\n").then_some(())).await;
    for _ in 0..2 {
        let stopped = client.post(&format!("{path}/stop"), json!({})).await;
        assert!(stopped["job"]["state"] == "stopped" && !world.is_alive(".git/pid"), "{stopped}");
        assert_eq!(stopped["output"], "[secret hidden]\n[Stopped before it finished]");
    }
    for job in ["2", "x"] {
        assert_eq!(client.refusal(&format!("{session}/jobs/{job}/stop"), json!({})).await.0, 404);
    }
    client.send(&session, &world.model.script([background("exit 7"), job("wait", 2), say("next")])).await;
    assert_eq!(client.answer(&session).await, "next");
    let ended = &client.get(&format!("{session}/jobs/2")).await["job"];
    assert!(ended["state"] == "ended" && ended["exit_code"] == 7, "{ended}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_read_only_agent_types_only_into_a_job_that_cannot_write() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let shell = || call("bash", json!({"command": "sh", "terminal": true}));
    client.send(&session, &world.model.script([shell()])).await;
    client.answer(&session).await;
    let own = call("job", json!({"action": "type", "id": 2, "text": "true"}));
    let text = world.model.script([type_in("touch typed"), shell(), own, say("looked")]);
    client.post(&format!("{session}/messages"), json!({"text": text, "agent": "explore"})).await;
    assert_eq!(client.answer(&session).await, "looked");
    let results = world.model.results();
    client.post(&format!("{session}/cancel"), json!({})).await;
    assert!(results[1].contains("can write files") && results[3].contains("still running"), "{results:?}");
    assert_eq!(world.file("typed"), None);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn what_a_later_turn_has_typed_is_undone_with_the_job_and_not_passed_over_in_silence() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    for step in [call("bash", json!({"command": "sh", "terminal": true})), type_in("echo x > typed")] {
        client.send(&session, &world.model.script([step])).await;
        client.answer(&session).await;
    }
    world.wait_for_file("typed").await;
    let undo = format!("{session}/undo");
    assert_eq!(client.post(&undo, json!({})).await["untracked"], true);
    client.post(&undo, json!({})).await;
    assert_eq!(world.file("typed"), None);
}

#[tokio::test]
async fn a_job_whose_supervisor_dies_is_reported_as_unknown() {
    let world = World::new().await;
    let _server = world.serve_job("echo $PPID > .git/supervisor", "true").await;
    let supervisor = Pid::from_raw(world.file(".git/supervisor").unwrap().trim().parse().unwrap()).unwrap();
    kill_process(supervisor, Signal::KILL).unwrap();
    assert!(world.reports().await[0].contains("outcome is unknown"));
    world.put(".git/go", "");
    world.wait_for_death(".git/pid").await;
    assert_eq!(world.file(".git/pid").unwrap().lines().count(), 1);
}

#[tokio::test]
async fn cancel_undo_and_delete_end_a_job_without_waking_the_session() {
    for (method, path) in [(Method::POST, "/cancel"), (Method::POST, "/undo"), (Method::DELETE, "")] {
        let world = World::new().await;
        let (client, session) = world.serve_job("echo bye > README.md", "true").await;
        let body = (method == Method::POST).then(|| json!({}));
        let (status, answer) = client.request(method, &format!("{session}{path}"), body).await;
        assert!(status < 300 && !world.is_alive(".git/pid"), "{path}: {answer}");
        assert_eq!(world.file("README.md").unwrap(), if path == "/undo" { "hello\n" } else { "bye\n" });
        if !path.is_empty() {
            client.send(&session, &world.model.script([say("next")])).await;
            assert_eq!(client.answer(&session).await, "next");
            assert_eq!(world.notes_with("[Job 1 has ended]").len(), 0);
            assert_eq!(world.notes_with("Stopped before it finished").len(), usize::from(path == "/cancel"));
        }
    }
}

#[tokio::test]
async fn run_sends_an_answer_back_once_and_then_ends_the_jobs_before_the_contract() {
    let world = World::new().await;
    let script = world.model.script([background(&format!("echo made > made; {GATED}")), bash(STARTED), say("early")]);
    let ran = world.sprag(&["run", "--require-change", "--verify", "! kill -0 $(cat .git/pid)", &script]).await;
    assert!(ran.code == 0 && ran.stdout.ends_with("end\n"), "{ran:?}");
    let [note] = &world.notes_with("still running")[..] else { panic!("one note") };
    assert!(note.contains("1 (`echo made") && !world.is_alive(".git/pid"), "{note}");
    assert_eq!(world.sprag(&["session", "undo"]).await.code, 0);
    assert_eq!(world.file("made"), None);
}

#[tokio::test]
async fn keep_jobs_leaves_them_running_and_a_later_run_hears_of_the_end() {
    let world = World::new().await;
    let plain = bash("(until [ -e .git/go ]; do sleep 0.02; done) >/dev/null 2>&1 & echo $! > .git/plain");
    let script = world.model.script([background(&format!("{GATED}; echo kept-$((6 * 7))")), plain, bash(STARTED)]);
    assert_eq!(world.sprag(&["run", "--keep-jobs", &script]).await.code, 0);
    assert!(world.is_alive(".git/pid") && world.is_alive(".git/plain"));
    world.put(".git/go", "");
    assert_eq!(world.sprag(&["run", "-c", &world.model.script([job("wait", 1)])]).await.code, 0);
    assert_eq!(world.notes_with("kept-42").len(), 1);
}

#[tokio::test]
async fn the_default_timeout_makes_a_job_and_one_that_was_asked_for_ends_the_command() {
    let mut world = World::new().await;
    world.env.push(("BASH_DEFAULT_TIMEOUT_MS", "1500".into()));
    let quick = |command: &str| call("bash", json!({"command": command, "timeout": 60_000}));
    let results = world
        .play([
            bash(&format!("{GATED}; echo late-$((6 * 7))")),
            quick("touch .git/go"),
            job("wait", 1),
            call("bash", json!({"command": "sleep 300", "timeout": 200})),
            call("bash", json!({"command": "sleep 300", "timeout": 200, "background": true})),
            job("wait", 2),
        ])
        .await;
    assert!(results[0].contains("goes on as job 1") && results[3].contains("Timed out after 200 ms"), "{results:?}");
    let reports = world.reports().await;
    assert!(
        reports[0].contains("late-42\n[Exit code 0]") && reports[1].contains("Stopped at its timeout"),
        "{reports:?}"
    );
}

#[tokio::test]
async fn a_terminal_is_typed_into_under_the_rules_for_commands() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": {"*": "allow", "touch *": "deny"}});
    // The rules would ask about a shell that is named as such.
    world.put("repl.sh", "exec sh -i\n");
    let results = world
        .play([
            call("bash", json!({"command": "chmod +x repl.sh; ./repl.sh", "terminal": true})),
            type_in("test -t 0 && echo sum-$((6 * 7)) > /dev/tty; echo $$ > .git/pid"),
            bash(STARTED),
            job("read", 1),
            type_in("touch denied"),
            type_in("tou\\"),
            type_in("touX\u{8}ch denied"),
            background("sleep 300"),
            call("job", json!({"action": "type", "id": 2, "text": "y"})),
            job("stop", 2),
            type_in("^D"),
            job("wait", 1),
        ])
        .await;
    assert!(results[3].contains("sum-42\n") && results[4].contains("denies bash"), "{results:?}");
    assert!(results[5].starts_with("Not typed") && results[6].starts_with("Not typed"), "{results:?}");
    assert!(results[8].contains("has no terminal"), "{results:?}");
    assert_eq!((world.file("denied"), world.notes_with("[Exit code 0]").len()), (None, 1));
}

#[tokio::test]
async fn output_is_masked_and_its_latest_lines_can_be_read_however_long_it_is() {
    let world = World::new().await;
    world.put("key.txt", API_KEY);
    let start = background(&format!("seq 300000; cat key.txt; echo; echo latest; {GATED}"));
    let results = world.play([start, bash(STARTED), bash("sleep 0.2"), job("read", 1), job("stop", 1)]).await;
    assert!(results[3].contains("300000\n[secret hidden]\nlatest\n") && results[3].len() < 7000, "{}", results[3]);
    assert!(world.reports().await[0].contains("[secret hidden]\nlatest\n[Stopped"));
    assert!(!json!(world.model.requests()).to_string().contains(API_KEY));
}

#[tokio::test]
async fn jobs_are_limited_and_a_later_command_can_signal_one() {
    let world = World::new().await;
    let more = (2..=9).map(|n| background(&format!("sleep 30{n}")));
    let stop = [bash(&format!("{STARTED}; kill $(cat .git/pid)")), job("wait", 1), background("true"), job("wait", 9)];
    let script = world.model.script([background(GATED)].into_iter().chain(more).chain(stop));
    assert_eq!(world.sprag(&["run", &script]).await.code, 0);
    let results = world.model.results();
    assert!(results[8].contains("8 jobs are running already") && results[11].contains("job 9"), "{results:?}");
    assert!(world.reports().await[0].contains("Killed by signal 15"));
}

#[tokio::test]
async fn a_rule_of_claude_code_against_the_background_holds() {
    let world = World::new().await;
    world.put(".claude/settings.json", r#"{"permissions": {"deny": ["Bash(run_in_background:true)"]}}"#);
    let results = world.play([background("true"), bash("true")]).await;
    assert!(results[0].contains("denies background") && results[1] == "[Exit code 0]", "{results:?}");
}

#[tokio::test]
async fn the_jobs_of_a_subagent_end_with_it_and_are_undone_with_its_parent() {
    let world = World::new().await;
    let inner = world.model.script([background(&format!("echo made > made; {GATED}")), bash(STARTED)]);
    let delegate = call("task", json!({"description": "d", "prompt": inner, "subagent_type": "general"}));
    let results = world.play([delegate, bash("test -e /proc/$(cat .git/pid)")]).await;
    assert_eq!(results[1], "[Exit code 1]");
    assert_eq!(world.sprag(&["session", "undo"]).await.code, 0);
    assert_eq!(world.file("made"), None);
}

#[tokio::test]
async fn a_fork_has_the_reports_and_none_of_the_jobs() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let steps = [background("echo done-$((6 * 7))"), job("wait", 1), background(GATED), bash(STARTED)];
    client.send(&session, &world.model.script(steps)).await;
    assert_eq!(client.answer(&session).await, "end");
    let id = session.rsplit('/').next().unwrap();
    let fork = client.post(&format!("/session/{id}/fork"), json!({})).await;
    let fork = session.replace(id, fork["id"].as_str().unwrap());
    client.send(&fork, &world.model.script([job("stop", 2), say("forked")])).await;
    assert_eq!(client.answer(&fork).await, "forked");
    assert!(world.model.results().pop().unwrap().contains("no such job") && world.is_alive(".git/pid"));
    assert_eq!(world.notes_with("done-42").len(), 1);
    client.post(&format!("{session}/cancel"), json!({})).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_task_parks_without_its_jobs_and_commits_after_they_have_ended() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": {"*": "allow", "uname": "ask"}});
    world.put("writer.sh", "trap 'echo last > log; exit' TERM; echo $$ > .git/second; sleep 300 & wait\n");
    world.commit();
    let writer = "echo early > log; chmod +x writer.sh; ./writer.sh";
    let second = bash("until [ -s .git/second ]; do sleep 0.02; done");
    let steps = [background(GATED), bash(STARTED), bash("uname"), background(writer), second];
    world.add_task("a", &[], steps).await;
    world.task_exits(3, &["wait"]).await;
    until("no process is left", async || world.processes("").is_empty().then_some(())).await;
    world.tasks(&["answer", "a", "allow"]).await;
    world.tasks(&["wait"]).await;
    assert!(world.reports().await[0].contains("Stopped before it finished"));
    assert_eq!((world.notes_with("still running").len(), &*world.result_of("a", "log")), (1, "last\n"));
}

#[tokio::test]
async fn the_terminal_interface_counts_jobs_is_woken_by_one_and_stops_the_others() {
    let world = World::new().await;
    let sleeper = |name: &str| background(&format!("echo $$ > .git/{name}; sleep 300"));
    world.model.on("serve", [background(GATED), sleeper("second"), sleeper("third"), say("Serving."), say("Noted.")]);
    let tmux = Tmux::chat(&world, 100, 30).await;
    tmux.enter("serve");
    assert!(tmux.idle_after("Serving.").await.contains("3 jobs"));
    world.put(".git/go", "");
    assert!(tmux.idle_after("Noted.").await.contains("Job 1 ended with exit code 0."));
    tmux.enter("/jobs");
    tmux.see("Stop a job?").await;
    tmux.press(&["2"]);
    tmux.idle_after("Job 2 was stopped.").await;
    assert!(!world.is_alive(".git/second") && world.is_alive(".git/third"));
    tmux.enter("/exit");
    world.wait_for_death(".git/third").await;
}

#[tokio::test]
async fn a_run_leaves_the_jobs_of_a_chat_in_its_session_alone() {
    let world = World::new().await;
    let plain = bash("sleep 300 & echo $! > .git/plain");
    let delegated = task(&world, "general", [bash("sleep 300 & echo $! > .git/delegated")]);
    world.model.on("serve", [background(GATED), plain, delegated, bash(STARTED), say("Serving.")]);
    let tmux = Tmux::chat(&world, 100, 30).await;
    tmux.enter("serve");
    tmux.idle_after("Serving.").await;
    let chats_live = || [".git/pid", ".git/plain", ".git/delegated"].iter().all(|file| world.is_alive(file));

    let own = [background("echo $$ > .git/own; sleep 300"), bash("until [ -s .git/own ]; do sleep 0.02; done")];
    assert_eq!(world.sprag(&["run", "-c", &world.model.script(own)]).await.code, 0);
    let [note] = &world.notes_with("still running")[..] else { panic!("one note") };
    assert!(note.contains("running: 3 (") && chats_live() && !world.is_alive(".git/own"), "{note}");

    for (how, file) in [(Signal::INT, ".git/cancelled"), (Signal::TERM, ".git/interrupted")] {
        let script = world.model.script([bash(&format!("echo $$ > {file}; sleep 300"))]);
        let run = world.command(&["run", "-c", &script]).spawn().unwrap();
        world.wait_for_file(file).await;
        signal(&run, how);
        assert_eq!(finish(run).await.code, 130);
        assert!(chats_live() && !world.is_alive(file), "{file}");
    }
    tmux.enter("/exit");
    world.wait_for_death(".git/pid").await;
    world.wait_for_death(".git/plain").await;
    world.wait_for_death(".git/delegated").await;
}

#[tokio::test]
async fn the_failure_of_what_an_ampersand_started_is_reported_in_every_usual_form() {
    let world = World::new().await;
    world.put("build", "sleep 0.2; exit 7\n");
    let lines = [
        "sh build > log 2>&1 &",
        "nohup sh build > log 2>&1 &\n",
        "sh build & echo started",
        "set -eu; cd . && sh build & echo $! # the pid",
        "sh build & disown",
        "(exit 7) & sleep 0.2",
        "true & sh build &",
    ];
    let timed = call("bash", json!({"command": "sh build & false", "timeout": 60_000}));
    let starts = lines.into_iter().map(bash).chain([timed, background("sh build &")]);
    let results = world.play(starts.zip(1..).flat_map(|(start, id)| [start, job("wait", id)])).await;
    assert!(results[4].starts_with("started\n[Exit code 0]\n[What `&` started is job 3."), "{results:?}");
    assert!(results[14].starts_with("[Exit code 1]"), "{results:?}");
    let reports = world.reports().await;
    assert!(reports.len() == 9 && reports.iter().all(|it| it.ends_with("[Exit code 7]")), "{reports:?}");
}

#[tokio::test]
async fn a_failure_after_an_ampersand_wakes_the_session_even_across_a_crash() {
    let world = World::new().await;
    let mut client = world.serve().await;
    let session = client.trusted_session().await;
    let build = bash(&format!("({GATED}; echo broke-$((6 * 7)); exit 2) &"));
    client.send(&session, &world.model.script([build, bash(STARTED), say("waiting")])).await;
    assert_eq!(client.answer(&session).await, "waiting");
    client.server.kill().await.unwrap();
    let _client = world.serve().await;
    world.put(".git/go", "");
    assert!(world.reports().await[0].ends_with("broke-42\n[Exit code 2]"));
}

#[tokio::test]
async fn a_server_after_an_ampersand_holds_up_no_answer_and_lives_until_the_run_ends() {
    let world = World::new().await;
    let [first, second] = ["first", "second"].map(|name| bash(&format!("sleep 300 & echo $! > .git/{name}")));
    let script = world.model.script([first, second, bash("kill $(cat .git/first)"), say("done")]);
    let ran = world.sprag(&["run", "--verify", "kill -0 $(cat .git/second)", &script]).await;
    assert!(ran.code == 0 && ran.stdout == "done\n" && !world.is_alive(".git/second"), "{ran:?}");
}

#[tokio::test]
async fn a_line_that_sees_to_its_own_children_starts_no_job() {
    let world = World::new().await;
    let lines = ["true && echo \\& 2>&1", "false & wait", "trap 'echo bye' EXIT; sleep 300 &", "(false &)"];
    let results = world.play(lines.map(bash)).await;
    assert!(results.iter().all(|it| it.contains("[Exit code 0]") && !it.contains("job")), "{results:?}");
    assert!(!results[0].contains("background") && results[3].contains("use `background`"), "{results:?}");
}

#[tokio::test]
async fn code_is_typed_into_an_interpreter_in_spite_of_deny_rules() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": {"*": "allow", "touch *": "deny"}});
    let python = call("bash", json!({"command": "python3 -q", "terminal": true}));
    let typed = ["6*7", "touch denied", "exit(_)"].map(type_in);
    let results = world.play([python].into_iter().chain(typed).chain([job("wait", 1)])).await;
    assert!(results[2].contains("denies bash"), "{results:?}");
    assert!(world.reports().await[0].contains("[Exit code 42]"), "{results:?}");
}
