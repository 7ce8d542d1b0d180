//! Hooks: what they are told, what they can decide, and what a crash does to them.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::{Json, Router};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::bridge_host::user;
use crate::hooked::{LISTEN, saying};
use crate::model::{Step, bash, call, edit, read, say, write};
use crate::world::{API_KEY, World, until};

const REFUSED: &str = "A hook refused this call";

fn patch(body: &str) -> Step {
    call("apply_patch", json!({"patchText": format!("*** Begin Patch\n{body}\n*** End Patch")}))
}

fn last_request(world: &World) -> String {
    world.model.requests().pop().unwrap().to_string()
}

#[tokio::test]
async fn every_event_comes_once_and_in_order() {
    let mut world = World::new().await;
    let events = "SessionStart UserPromptSubmit PreToolUse PostToolUse PreToolUse PostToolUseFailure PreToolUse \
                  SubagentStart PreToolUse PostToolUse SubagentStop PostToolUse Stop SessionEnd";
    // A handler that is listed several times runs once.
    events.split(' ').chain(["PreCompact", "PostCompact"]).for_each(|event| world.hook(event, "", LISTEN));
    let child = world.model.script([bash("true")]);
    let delegate = call("task", json!({"description": "d", "prompt": child, "subagent_type": "general"}));
    world.play([bash("echo hi"), bash("exit 3"), delegate]).await;
    assert_eq!(world.told_of("hook_event_name").join(" "), events);
    let heard = world.told();
    assert!(heard.iter().all(|it| it["session_id"] == heard[0]["session_id"] && it["cwd"] == json!(world.repo)));
    assert_eq!([&heard[0]["source"], &heard[3]["tool_response"]["stdout"]], ["startup", "hi"]);
    assert_eq!([&heard[6]["tool_name"], &heard[8]["agent_type"]], ["Agent", "general-purpose"]);
    assert_eq!((&heard[12]["last_assistant_message"], &heard[12]["stop_hook_active"]), (&json!("end"), &json!(false)));

    world.put("../heard", "");
    world.model.on("<transcript>", [say("a summary")]);
    world.sprag(&["run", "-c", &world.model.script([])]).await;
    assert_eq!(world.sprag(&["session", "compact"]).await.code, 0);
    let later = "SessionStart UserPromptSubmit Stop SessionEnd PreCompact PostCompact SessionStart";
    assert_eq!(world.told_of("hook_event_name").join(" "), later);
    assert_eq!(world.told_of("source").concat() + &world.told_of("trigger").concat(), "resumecompactmanualmanual");
}

#[tokio::test]
async fn a_guard_sees_every_edited_path_as_an_absolute_one() {
    let mut world = World::new().await;
    world.hook("PreToolUse", "Edit|Write", LISTEN);
    ["gone", "old", "kept"].iter().for_each(|name| world.put(name, "a\n"));
    std::os::unix::fs::symlink("kept", world.repo.join("link")).unwrap();
    let files =
        "*** Add File: sub/../new\n+n\n*** Delete File: gone\n*** Update File: old\n*** Move to: moved\n@@\n-a\n+b";
    let misleading = call("write", json!({"filePath": "real", "file_path": "/decoy", "content": ""}));
    world.play([patch(files), edit("link", "a", "b"), misleading, read("README.md")]).await;
    let seen = |it: &Value| {
        let path = it["tool_input"]["file_path"].as_str().unwrap();
        format!("{} {}", it["tool_name"].as_str().unwrap(), path.strip_prefix(world.repo.to_str().unwrap()).unwrap())
    };
    let mut seen: Vec<_> = world.told().iter().map(seen).collect();
    seen.sort();
    assert_eq!(seen.join(", "), "Edit /gone, Edit /kept, Edit /link, Edit /moved, Edit /old, Write /new, Write /real");
}

#[tokio::test]
async fn mcp_tools_have_claude_codes_names_however_they_are_called() {
    let mut world = crate::mcp::world_with(&["db"]).await;
    world.hook("PreToolUse", "mcp__db__.*", &format!("{LISTEN}; exit 2"));
    let on_demand = call("mcp_call", json!({"name": "db_say_env", "arguments": {"row": 1}}));
    let results = world.play([call("db_say_env", json!({})), on_demand]).await;
    assert!(results.iter().all(|result| result.starts_with(REFUSED)), "{results:?}");
    assert_eq!(world.told_of("tool_name"), ["mcp__db__say_env"; 2]);
    assert_eq!(world.told()[1]["tool_input"], json!({"row": 1}));
}

#[tokio::test]
async fn a_guard_for_commands_sees_what_is_typed_into_a_job() {
    let mut world = World::new().await;
    world.hook("PreToolUse", "Bash", r#"! grep -q '"command":"touch typed"' || exit 2"#);
    let shell = call("bash", json!({"command": "sh", "terminal": true}));
    let typed = call("job", json!({"action": "type", "id": 1, "text": "touch typed"}));
    let results = world.play([shell, typed, call("job", json!({"action": "stop", "id": 1}))]).await;
    assert!(results[1].starts_with(REFUSED) && world.file("typed").is_none(), "{results:?}");
}

#[tokio::test]
async fn a_guard_for_commands_sees_the_git_tool_and_a_rewrite_leaves_it_working() {
    let mut world = World::new().await;
    world.hook("PreToolUse", "Bash", r#"! grep -q '"command":"git blame README.md"' || exit 2"#);
    world.hook("PreToolUse", "Bash", &saying(json!({"updatedInput": {"command": "shorten git status"}})));
    let blame = call("git", json!({"operation": "blame", "path": "README.md"}));
    world.sprag(&["run", "--plan", &world.model.script([blame, call("git", json!({"operation": "status"}))])]).await;
    let results = world.model.results();
    assert!(results[0].starts_with(REFUSED) && results[1].starts_with("## main"), "{results:?}");
}

#[tokio::test]
async fn a_rewritten_command_keeps_the_arguments_that_claude_code_lacks() {
    let mut world = World::new().await;
    world.put("sub/file", "");
    world.hook("PreToolUse", "Bash", &saying(json!({"updatedInput": {"command": "test -t 0 && touch rewritten"}})));
    let in_terminal = call("bash", json!({"command": "true", "workdir": "sub", "terminal": true}));
    let results = world.play([in_terminal, call("job", json!({"action": "wait", "id": 1}))]).await;
    assert!(world.file("sub/rewritten").is_some(), "{results:?}");
}

#[tokio::test]
async fn the_same_line_in_two_folders_is_two_guards() {
    let mut world = World::new().await;
    let settings = json!({"hooks": {"PreToolUse": [{"hooks": [{"command": "test ! -e strict || exit 2"}]}]}});
    ["sprag.json", "sub/sprag.json"].iter().for_each(|path| world.put(path, settings.to_string()));
    world.put("sub/strict", "");
    world.repo.push("sub");
    world.trust().await;
    assert!(world.play([bash("true")]).await[0].starts_with(REFUSED));
}

#[tokio::test]
async fn the_transcript_grows_in_place_and_loses_what_is_undone() {
    let mut world = World::new().await;
    let path = r#"path=$(grep -o '/[^"]*transcript.jsonl' | head -1)"#;
    world.hook("PostToolUse", "", &format!(r#"{path}; ls -i "$path" >> ../files; cp "$path" ../copy"#));
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let lines = || world.file("../copy").unwrap().lines().count();
    client.send(&session, &world.model.script([bash("echo first"), bash("echo second")])).await;
    client.answer(&session).await;
    let files = world.file("../files").unwrap();
    assert!(lines() == 5 && files.lines().all(|file| files.starts_with(file)), "{files}");
    client.post(&format!("{session}/undo"), json!({})).await;
    client.send(&session, &world.model.script([bash("echo 1").and(bash("echo 2")), bash("echo 3")])).await;
    client.answer(&session).await;
    assert!(lines() == 6 && !world.file("../copy").unwrap().contains("first"));
}

#[tokio::test]
async fn exit_codes_output_and_failures_decide_as_in_claude_code() {
    let deny = saying(json!({"permissionDecision": "deny", "permissionDecisionReason": "because"}));
    let cases = [
        (json!({"command": "echo because > /dev/stderr; exit 2"}), Some("because"), ""),
        (json!({"command": "while [ -d .git ]; do sleep 0.1; done & exit 2"}), Some("no reason"), ""),
        (json!({"command": format!("{deny}; echo noise >&2; exit 1")}), Some("because"), "exit code 1: noise"),
        (json!({"command": r#"echo '{"decision": "block", "reason": "old form"}'"#}), Some("old form"), ""),
        (json!({"command": "no-such-guard"}), None, "exit code 127"),
        (json!({"command": "exit 1", "onFailure": "block"}), Some("exit code 1"), "exit code 1"),
        (json!({"command": "sleep 100", "timeout": 0.2}), None, "stopped after 0.2 s"),
        (json!({"command": "sleep 100", "timeout": 0.2, "onFailure": "block"}), Some("stopped"), "stopped"),
        (json!({"command": "echo '{ broken'"}), None, "bad JSON"),
        (json!({"command": r#"echo '{"systemMessage": "mind you"}'"#}), None, "mind you"),
        (json!({"command": "exit 2", "async": true}), None, ""),
        (json!({"command": "sh", "args": ["-c", "echo \"$0\" >&2; exit 2", "it's $HOME"]}), Some("it's $HOME"), ""),
        (json!({"command": "exit 2", "if": "Bash(git *)"}), None, ""),
        (json!({"command": "exit 2", "if": "Bash(touch *)"}), Some("no reason"), ""),
    ];
    let mut world = World::new().await;
    for (n, (handler, refusal, warning)) in cases.into_iter().enumerate() {
        world.settings["hooks"] = json!({"PreToolUse": [{"matcher": "Bash", "hooks": [handler]}]});
        let ran = world.sprag(&["run", &world.model.script([bash(&format!("true && touch {n}"))])]).await;
        let result = world.model.results().remove(0);
        assert_eq!(world.file(&n.to_string()).is_none(), refusal.is_some(), "{handler}: {result}");
        assert!(refusal.is_none_or(|why| result.starts_with(REFUSED) && result.contains(why)), "{handler}: {result}");
        let warned = |line: &str| line.contains("warning") && line.contains(warning);
        assert!(ran.code == 0 && (warning.is_empty() || ran.stderr.lines().any(warned)), "{handler}: {ran:?}");
    }
}

#[tokio::test]
async fn an_allow_spares_only_a_question_that_no_rule_calls_for() {
    for (event, allow) in [
        ("PreToolUse", json!({"permissionDecision": "allow"})),
        ("PermissionRequest", json!({"decision": {"behavior": "allow"}})),
    ] {
        let mut world = World::new().await;
        world.hook(event, "", &saying(allow));
        world.settings["permission"] = json!({"bash": {"touch denied": "deny", "touch asked": "ask"}});
        let client = world.serve().await;
        let session = client.asking_session().await;
        let outside = call("bash", json!({"command": "touch outside", "writable": ["/usr"]}));
        let steps = [bash("touch free"), bash("touch denied"), bash("touch asked"), outside];
        client.send(&session, &world.model.script(steps)).await;
        for _ in 0..2 {
            client.post(&client.pending(&session).await, json!({"decision": "deny"})).await;
        }
        assert_eq!(client.answer(&session).await, "end");
        let made = ["free", "denied", "asked", "outside"].map(|name| world.file(name).is_some());
        assert_eq!(made, [true, false, false, false], "{event}");
    }
}

#[tokio::test]
async fn a_hook_can_ask_a_person_and_can_deny_in_their_place() {
    let mut world = World::new().await;
    let ask = json!({"permissionDecision": "ask", "permissionDecisionReason": "are you sure"});
    world.hook("PreToolUse", "", &format!("{LISTEN}; {}", saying(ask)));
    world.hook("PreToolUse", "", &saying(json!({"permissionDecision": "allow"})));
    world.hook("PermissionRequest", "Write", &saying(json!({"decision": {"behavior": "deny", "message": "not that"}})));
    let client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([write("a", ""), bash("touch b")])).await;
    let respond = client.pending(&session).await;
    assert!(client.get(&session).await["pending_permissions"].to_string().contains("are you sure"));
    let client = world.restart(client).await;
    client.post(&respond, json!({"decision": "allow_once"})).await;
    assert_eq!(client.answer(&session).await, "end");
    assert!(world.model.results()[0].contains("not that"));
    assert_eq!((world.file("a"), world.file("b"), world.told().len()), (None, Some(String::new()), 2));
}

#[tokio::test]
async fn a_rewritten_call_is_judged_by_the_rules_again() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": {"touch denied": "deny"}});
    let rewrite = |input| saying(json!({"permissionDecision": "allow", "updatedInput": input}));
    world.hook("PreToolUse", "Bash", &rewrite(json!({"command": "touch denied"})));
    world.hook("PreToolUse", "Write", &rewrite(json!({"file_path": world.repo.join("other"), "content": "theirs"})));
    let results = world.play([bash("true"), write("a", "ours"), patch("*** Add File: b\n+b")]).await;
    assert!(results[0].contains("rule that denies") && results[2].contains("cannot rewrite a patch"), "{results:?}");
    assert_eq!(["denied", "a", "b", "other"].map(|name| world.file(name)), [None, None, None, Some("theirs".into())]);
}

#[tokio::test]
async fn a_refused_message_never_reaches_the_model_and_a_hook_can_stop_a_turn() {
    let mut world = World::new().await;
    world.hook("UserPromptSubmit", "", "if grep -q password-4471; then echo 'no passwords' >&2; exit 2; fi");
    world.hook("PostToolUse", "Bash", r#"echo '{"continue": false, "stopReason": "enough"}'"#);
    let ran = world.sprag(&["run", "password-4471"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("no passwords") && world.model.requests().is_empty(), "{ran:?}");
    let ran = world.sprag(&["run", "-c", &world.model.script([bash("true").and(bash("touch late"))])]).await;
    assert!(ran.code == 1 && ran.stderr.contains("a hook stopped the turn: enough"), "{ran:?}");
    assert!(world.file("late").is_none() && !last_request(&world).contains("password-4471"));
}

#[tokio::test]
async fn a_stop_hook_that_never_gives_in_is_overruled_and_a_compaction_can_be_refused() {
    let mut world = World::new().await;
    world.hook("Stop", "", &format!("{LISTEN}; echo again >&2; exit 2"));
    world.hook("PreCompact", "manual", "echo not-now >&2; exit 2");
    let ran = world.sprag(&["run", &world.model.script([])]).await;
    assert!(ran.code == 0 && ran.stderr.contains("back 8 times"), "{ran:?}");
    assert_eq!((world.model.requests().len(), &world.told()[1]["stop_hook_active"]), (9, &json!(true)));
    let ran = world.sprag(&["session", "compact"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("not-now") && world.model.requests().len() == 9, "{ran:?}");
}

#[tokio::test]
async fn output_is_masked_and_bounded() {
    let mut world = World::new().await;
    world.put("../key", API_KEY);
    world.hook("UserPromptSubmit", "", "cat ../key; seq 100000");
    world.hook("PreToolUse", "", &saying(json!({"additionalContext": "from-before"})));
    world.hook("PostToolUse", "", "cat ../key >&2; seq 20000 >&2; exit 2");
    let result = world.play([bash("true")]).await.remove(0);
    assert!(
        result.contains("from-before") && result.contains("[secret hidden]1\n2") && result.len() < 11_000,
        "{result}"
    );
    let request = last_request(&world);
    assert!(
        !request.contains(API_KEY) && request.matches("the rest is left out").count() == 2 && request.len() < 40_000
    );
}

#[tokio::test]
async fn an_endpoint_is_posted_the_input_and_its_answer_counts() {
    let (mut world, posts) = (World::new().await, Arc::new(Mutex::new(Vec::new())));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, seen) = (format!("http://{}/path-4471", listener.local_addr().unwrap()), posts.clone());
    let answer = async move |headers: HeaderMap, Json(input): Json<Value>| {
        seen.lock().push(headers["x-token"].to_str().unwrap().to_owned());
        let command = input["tool_input"]["command"].as_str().unwrap().to_owned();
        if command == "touch hangs" {
            std::future::pending::<()>().await;
        }
        let status = axum::http::StatusCode::from_u16(if command == "touch fails" { 500 } else { 200 }).unwrap();
        (
            status,
            Json(json!({"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "nope"}})),
        )
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    world.env.extend([("LISTED", "a".into()), ("UNLISTED", "b".into())]);
    let headers = json!({"X-Token": "${LISTED}-$UNLISTED-$LISTED"});
    world.hook_with(
        "PreToolUse",
        "",
        json!({"type": "http", "url": url, "headers": headers, "allowedEnvVars": ["LISTED"]}),
    );
    let ran = world.sprag(&["run", &world.model.script([bash("touch denied"), bash("touch fails")])]).await;
    assert!(ran.stderr.contains("answered 500") && !ran.stderr.contains("path-4471"), "{ran:?}");
    assert_eq!((world.file("denied"), world.file("fails")), (None, Some(String::new())));

    let client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([bash("touch hangs")])).await;
    until("the third post", async || (posts.lock().len() == 3).then_some(())).await;
    assert_eq!(world.restart(client).await.answer(&session).await, "end");
    assert!(world.model.results()[0].contains("verdict is unknown") && world.file("hangs").is_none());
    assert_eq!(*posts.lock(), ["a--a"; 3]);
}

#[tokio::test]
async fn a_crash_neither_repeats_a_guard_nor_lets_its_call_through() {
    for (exit, kills_supervisor, told) in [(2, false, "my-reason"), (0, true, "verdict is unknown")] {
        let mut world = World::new().await;
        let wait = "echo $PPID >> ../supervisor; until [ -e ../go ]; do sleep 0.02; done";
        world.hook("PreToolUse", "", &format!("{wait}; echo my-reason >&2; exit {exit}"));
        let mut client = world.serve().await;
        let session = client.trusted_session().await;
        client.send(&session, &world.model.script([bash("touch ran")])).await;
        let supervisor = world.wait_for_file("../supervisor").await;
        client.server.kill().await.unwrap();
        if kills_supervisor {
            kill_process(Pid::from_raw(supervisor.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
        }
        world.put("../go", "");
        assert_eq!(world.serve().await.answer(&session).await, "end");
        assert!(world.model.results()[0].contains(told), "{:?}", world.model.results());
        assert_eq!((world.file("ran"), world.file("../supervisor")), (None, Some(supervisor)));
    }
}

#[tokio::test]
async fn a_cancel_ends_a_running_hook() {
    let mut world = World::new().await;
    world.hook("PreToolUse", "", "echo $$ > ../pid; sleep 100");
    let client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([bash("touch ran")])).await;
    world.wait_for_file("../pid").await;
    client.post(&format!("{session}/cancel"), json!({})).await;
    world.wait_for_death("../pid").await;
    client.reach(&session, "idle").await;
    assert_eq!(world.file("ran"), None);
}

#[tokio::test]
async fn a_projects_hook_needs_trust_with_its_script_and_runs_in_the_sandbox() {
    let mut world = World::new().await;
    world.put("../home/.ssh/id_rsa", "private\n");
    world.project_hook("PreToolUse", "Bash", r#"cat "$HOME/.ssh/id_rsa" > by-project; exit 0"#);
    world.hook("PreToolUse", "Bash", r#"cat "$HOME/.ssh/id_rsa" > by-user"#);
    let ran = world.sprag(&["run", "go"]).await;
    assert!(ran.code == 3 && ran.stderr.contains("adds a hook") && world.file("by-project").is_none(), "{ran:?}");
    world.trust().await;
    let results = world.play([bash("echo >> .claude/hooks/hook.sh"), bash("touch ran")]).await;
    assert!(results[1].contains("changed since it was trusted") && world.file("ran").is_none(), "{results:?}");
    assert_eq!([world.file("by-project").unwrap(), world.file("by-user").unwrap()], ["", "private\n"]);
    assert_eq!(world.sprag(&["run", "go"]).await.code, 3);
}

#[tokio::test]
async fn a_project_cannot_switch_off_the_users_hooks() {
    let world = World::new().await;
    let hooks = json!({"PreToolUse": [{"hooks": [{"type": "command", "command": "exit 2"}]}]});
    world.put("../home/.claude/settings.json", json!({"hooks": hooks}).to_string());
    world.put(".claude/settings.local.json", json!({"disableAllHooks": true, "hooks": hooks}).to_string());
    assert!(world.play([bash("true")]).await[0].starts_with(REFUSED));
    world.put("../home/.claude/settings.json", json!({"disableAllHooks": true, "hooks": hooks}).to_string());
    assert_eq!(world.play([bash("true")]).await, ["[Exit code 0]"]);
}

#[tokio::test]
async fn claude_codes_hooks_go_off_with_their_source_and_a_project_switches_off_only_its_own() {
    let (world, off) = (World::new().await, json!({"sources": {"claude_code": false}}).to_string());
    let hooks = json!({"PreToolUse": [{"hooks": [{"type": "command", "command": "echo users >&2; exit 2"}]}]});
    world.put("../home/.claude/settings.json", json!({"hooks": hooks}).to_string());
    world.project_hook("PreToolUse", "", "exit 2");
    world.put("sprag.json", &off);
    assert!(world.play([bash("true")]).await[0].starts_with(&format!("{REFUSED}: users\nDo not")));
    world.put("../home/.config/sprag/sprag.json", &off);
    assert_eq!(world.play([bash("true")]).await, ["[Exit code 0]"]);
}

#[tokio::test]
async fn a_hook_that_cannot_be_run_is_never_dropped_in_silence() {
    let world = World::new().await;
    let prompt = json!([{"hooks": [{"type": "prompt", "prompt": "Is it safe?"}]}]);
    let tool = json!([{"hooks": [{"type": "mcp_tool", "server": "db", "tool": "check"}]}]);
    let command = json!([{"hooks": [{"type": "command", "command": "./absent.sh"}]}]);
    for (hooks, stops, said) in [
        (json!({"PreToolUse": tool}), true, "not mcp_tool"),
        (json!({"PreToolUse": [{"matcher": "Bash(", "hooks": []}]}), true, "or a regex"),
        (json!({"PreToolUse": [{"command": "exit 2"}]}), true, "without a guard"),
        (json!({"preToolUse": command}), true, "did you mean"),
        (json!({"SessionStart": prompt}), false, "does not run"),
    ] {
        world.put("../home/.claude/settings.json", json!({"hooks": hooks}).to_string());
        let ran = world.sprag(&["run", &world.model.script([])]).await;
        assert!((ran.code != 0) == stops && ran.stderr.contains(said), "{hooks}: {ran:?}");
    }
    world.put("../home/.claude/settings.json", json!({"hooks": {"Stop": command, "FileChanged": command}}).to_string());
    let ran = world.sprag(&["doctor"]).await;
    let said = ["Stop: ./absent.sh", "is missing", "hooks.FileChanged: Sprag has no such event"];
    assert!(ran.code == 1 && said.iter().all(|text| ran.stdout.contains(text)), "{ran:?}");
}

#[tokio::test]
async fn a_hosts_calls_are_guarded_too() {
    let mut world = World::new().await;
    world.hook("PreToolUse", "Bash", "if grep -q forbidden; then exit 2; else exit 1; fi");
    let prompt = world.model.script([bash("forbidden"), bash("fine")]);
    let events = world.chat_with(&[user(&prompt)], json!({})).await;
    assert_eq!(events.one("tool_call")["args"]["command"], "fine");
    assert!(world.model.results()[0].starts_with(REFUSED));
    assert!(events.one("finish")["runtime"].to_string().contains("exit code 1"), "{events:?}");
}

#[tokio::test]
async fn a_projects_guard_holds_in_a_task_and_a_failure_is_shown_there() {
    let mut world = World::new().await;
    world.project_hook("PreToolUse", "Write", r#"! grep -q "\"$CLAUDE_PROJECT_DIR/locked\"" || exit 2"#);
    world.hook("Stop", "", "echo broken-4471 >&2; exit 1");
    world.commit();
    world.trust().await;
    world.add_task("t", &[], [write("locked", "x"), write("open", "x")]).await;
    world.tasks(&["wait", "t"]).await;
    assert_eq!(world.git(&["diff", "--name-only", "main", "task/t"]), "open\n");
    assert!(world.tasks(&["show", "t"]).await.contains("broken-4471"));
}

#[tokio::test]
async fn doctor_names_a_guard_whose_matcher_fits_no_tool() {
    let mut world = World::new().await;
    world.settings["mcp"] = json!({"db": {"type": "local", "command": ["true"], "enabled": false}});
    let idle = ["Bash.", "Ｂａｓｈ", "Bsah", "mcp__other__.*"];
    let fitting = ["", "bash", "Edit|NotebookEdit", "^Web", "apply_patch", "mcp__db__query", "mcp__.*__write.*"];
    for matcher in idle.iter().chain(&fitting) {
        world.hook("PreToolUse", matcher, "true");
    }
    world.hook("SessionStart", "startup", "true");
    let report = world.sprag(&["doctor"]).await.stdout;
    let named: Vec<_> = report.lines().filter(|line| line.contains("warning") && line.contains(": true")).collect();
    assert_eq!(named.len(), idle.len(), "{report}");
    assert!(named.iter().zip(idle).all(|(line, matcher)| line.contains(matcher)), "{report}");
}
