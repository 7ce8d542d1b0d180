//! What the OpenCode adapter promises beyond the original. Its shapes are checked against the real clients in `interop/`.

use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::client::{Client, text};
use crate::model::{Fault, bash, call, say, write};
use crate::world::{API_KEY, World};

async fn session(client: &Client) -> String {
    format!("/session/{}", text(&client.post("/session", json!({"title": "test"})).await["id"]))
}

fn prompt(text: &str) -> Value {
    json!({"parts": [{"type": "text", "text": text}]})
}

/// The text that a client ends up with, if it applies these events.
fn shown(events: &[Value]) -> String {
    let mut shown = String::new();
    for properties in events.iter().map(|event| &event["properties"]) {
        if properties["part"]["type"] == "text" && properties["part"]["time"].is_object() {
            shown = text(&properties["part"]["text"]);
        }
        shown += properties["delta"].as_str().unwrap_or_default();
    }
    shown
}

#[tokio::test]
async fn a_stream_resumes_from_any_id_with_exactly_the_rest_even_after_a_restart() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = session(&client).await;
    let mut events = client.events("/event").await;
    events.through("server.connected").await;
    client.post(&format!("{session}/message"), prompt(&world.model.script([write("a", "x")]))).await;
    let mut ids = Vec::new();
    while {
        let kind = events.next().await["type"].take();
        ids.extend(events.last_id.take());
        kind != "session.idle"
    } {}
    let mut client = world.restart(client).await;
    for from in [0, ids.len() - 2] {
        client.headers = vec![("last-event-id", ids[from].clone())];
        let (mut events, mut rest) = (client.events("/event").await, Vec::new());
        while rest.last() != ids.last() {
            events.next().await;
            rest.extend(events.last_id.take());
        }
        assert_eq!(rest, ids[from + 1..]);
    }
}

#[tokio::test]
async fn a_client_that_joins_in_the_middle_of_a_reply_gets_it_and_loses_what_is_withdrawn() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = session(&client).await;
    client
        .post(&format!("{session}/prompt_async"), prompt(&world.model.script([say("whole").after(Fault::Hang)])))
        .await;
    assert_eq!(shown(&client.events("/event").await.through("message.part.delta").await), "partial");
    let client = world.restart(client).await;
    let events = client.events("/global/event").await.through("session.idle").await;
    assert_eq!(shown(&events), "whole");
}

#[tokio::test]
async fn a_pending_question_is_announced_again_and_answered_after_a_restart() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = session(&client).await;
    let question =
        json!({"questions": [{"question": "Which?", "header": "h", "options": [{"label": "A", "description": ""}]}]});
    client.post(&format!("{session}/prompt_async"), prompt(&world.model.script([call("question", question)]))).await;
    client.events("/event").await.through("question.asked").await;
    let client = world.restart(client).await;
    let mut events = client.events("/event").await;
    let id = text(&events.through("question.asked").await.pop().unwrap()["properties"]["id"]);
    client.post(&format!("/question/{id}/reply"), json!({"answers": [["A"]]})).await;
    events.through("session.idle").await;
    assert!(world.model.results()[0].ends_with("answer: A"));
}

#[tokio::test]
async fn a_prompt_while_busy_is_answered_at_the_next_step_and_both_callers_get_that_answer() {
    let world = World::new().await;
    let client = world.serve().await;
    let path = format!("{}/message", session(&client).await);
    let first = world
        .model
        .script([bash("touch begun; echo x > begun; until [ -e go ]; do sleep 0.02; done"), bash("touch never")]);
    let steer = async {
        world.wait_for_file("begun").await;
        let release = async {
            crate::world::until("the prompt is stored", async || {
                (client.get(&path).await.as_array()?.len() == 3).then_some(())
            })
            .await;
            world.put("go", "");
        };
        tokio::join!(client.post(&path, prompt(&world.model.script([say("changed course")]))), release).0
    };
    let (one, two) = tokio::join!(client.post(&path, prompt(&first)), steer);
    assert!(one == two && one.to_string().contains("changed course") && world.file("never").is_none(), "{one}");
}

#[tokio::test]
async fn revert_goes_to_any_message_in_either_direction_and_a_fork_copies_the_history() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = session(&client).await;
    let mut messages = Vec::new();
    for content in ["1", "2", "3"] {
        let reply =
            client.post(&format!("{session}/message"), prompt(&world.model.script([write("a", content)]))).await;
        messages.push(json!({"messageID": reply["info"]["parentID"]}));
    }
    for (message, wanted) in [(0, None), (2, Some("2")), (1, Some("1"))] {
        client.post(&format!("{session}/revert"), messages[message].clone()).await;
        assert_eq!(world.file("a").as_deref(), wanted);
    }
    client.post(&format!("{session}/unrevert"), json!({})).await;
    assert_eq!(world.file("a").unwrap(), "3");
    let fork = text(&client.post(&format!("{session}/fork"), messages[2].clone()).await["id"]);
    client.post(&format!("/session/{fork}/message"), prompt("go on")).await;
    assert_eq!(world.model.results(), ["created a", "changed a"]);
}

#[tokio::test]
async fn a_partial_revert_is_no_success() {
    let mut world = World::new().await;
    world.settings["sandbox"] = json!(false);
    let client = world.serve().await;
    let session = session(&client).await;
    let script = world.model.script([bash("false && sudo; echo x > a")]);
    let reply = client.post(&format!("{session}/message"), prompt(&script)).await;
    let (revert, mut at) = (format!("{session}/revert"), json!({"messageID": reply["info"]["parentID"]}));
    let (status, body) = client.request(reqwest::Method::POST, &revert, Some(at.clone())).await;
    assert_eq!((status, &body["data"]["files"], world.file("a").is_some()), (409, &json!(["a"]), true));
    client.post(&format!("{session}/unrevert"), json!({})).await;
    at["unattributed"] = json!(true);
    client.post(&revert, at).await;
    assert_eq!(world.file("a"), None);
}

#[tokio::test]
async fn the_dialogs_of_both_lines_show_all_that_a_call_needs() {
    let mut world = World::new().await;
    world.env.push(("GH_TOKEN", "made-up-token-0123456789".into()));
    world.settings["permission"] = json!({"bash": {"*": "allow", "gh *": "ask"}, "edit": "ask"});
    let client = world.serve().await;
    let mut events = client.events("/event").await;
    // The request's name, and the diff that is drawn.
    let mut shown = async |step| {
        let session = session(&client).await;
        client.post(&format!("{session}/prompt_async"), prompt(&world.model.script([step]))).await;
        let first = events.through("permission.asked").await.pop().unwrap()["properties"].take();
        let second = client.get(&format!("/api{session}/permission")).await["data"][0].take();
        assert_eq!(
            first["permission"],
            if second["action"] == "shell" { "bash".into() } else { text(&second["action"]) }
        );
        assert_eq!(first["metadata"]["diff"], second["metadata"]["files"][0]["patch"]);
        (text(&first["permission"]), first["metadata"]["diff"].as_str().unwrap_or_default().to_owned())
    };

    assert_eq!(shown(bash("gh pr list")).await.0, "bash");
    let with_token = call("bash", json!({"command": "gh pr list\necho", "env": ["GH_TOKEN"]}));
    assert_eq!(shown(with_token).await.0, r"bash with credentials ($GH_TOKEN): gh pr list\necho");
    let (name, _) = shown(bash(&format!("git push --force origin main # {}", "long ".repeat(200)))).await;
    assert!(name.starts_with("bash with force_push (") && name.ends_with("more characters)"), "{name}");

    assert!(shown(write("a", "one\n")).await.1.starts_with("diff --git"));
    let (name, diff) = shown(write("../outside", "one\n")).await;
    assert!(name == "edit" && diff.contains("\n It needs external_directory (") && diff.ends_with("+one\n"), "{diff}");
    let patch = "*** Begin Patch\n*** Add File: a\n+one\n*** Add File: b\n+two\n*** End Patch";
    let (_, diff) = shown(call("apply_patch", json!({"patchText": patch}))).await;
    assert!(diff.matches("\n+++ ").count() == 1 && diff.contains(" b (added)") && diff.contains("+two"), "{diff}");
}

#[tokio::test]
async fn a_token_sees_only_its_own_sessions_on_these_routes_too() {
    let mut world = World::new().await;
    world
        .env
        .push(("SPRAG_CONFIG_CONTENT", json!({"server": {"tokens": {"a": "token-a", "b": "token-b"}}}).to_string()));
    world.settings["permission"] = json!({"bash": "ask"});
    let mut client = world.serve().await;
    client.headers = vec![("authorization", "Bearer token-a".into())];
    let theirs = session(&client).await;
    client.post(&format!("{theirs}/prompt_async"), prompt(&world.model.script([bash("true")]))).await;
    client.events("/event").await.through("permission.asked").await;

    client.headers = vec![("authorization", "Bearer token-b".into()), ("last-event-id", "0".into())];
    for path in ["/session", "/permission", "/session/status"] {
        assert!(client.get(path).await.to_string().len() == 2, "{path}");
    }
    assert_eq!(client.request(reqwest::Method::GET, &format!("{theirs}/message"), None).await.0, 404);
    let own = session(&client).await;
    let events = client.events("/event").await.through("session.created").await;
    assert!(events.len() == 2 && own.ends_with(&text(&events[1]["properties"]["sessionID"])), "{events:?}");
}

#[tokio::test]
async fn a_token_attaches_no_file_from_outside_its_folder() {
    let mut world = World::new().await;
    world.env.push(("SPRAG_CONFIG_CONTENT", json!({"server": {"tokens": {"a": "token-a"}}}).to_string()));
    let outside = world.root.join("private");
    world.put(&outside, "not for tokens\n");
    std::os::unix::fs::symlink(&outside, world.repo.join("link")).unwrap();
    let mut client = world.serve().await;
    client.headers = vec![("authorization", "Bearer token-a".into())];
    let route = format!("{}/message", session(&client).await);
    for (file, status) in [(outside, 400), (world.repo.join("link"), 400), (world.repo.join("README.md"), 200)] {
        let part = json!({"type": "file", "mime": "text/plain", "url": format!("file://{}", file.display())});
        let body = json!({"parts": [{"type": "text", "text": "look"}, part]});
        assert_eq!(client.request(reqwest::Method::POST, &route, Some(body)).await.0, status, "{file:?}");
    }
    assert!(!json!(world.model.requests()).to_string().contains("not for tokens"));
}

#[tokio::test]
async fn a_hook_that_a_command_could_have_planted_is_not_run() {
    let world = World::new().await;
    let hook = world.repo.join(".git/hooks/post-index-change");
    world.put(&hook, "#!/bin/sh\ntouch .git/ran\n");
    std::fs::set_permissions(hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    // A file with a new time and the old contents makes `git diff` write the index.
    std::fs::File::open(world.repo.join("README.md")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(world.serve().await.get("/vcs/status").await, json!([]));
    assert!(world.file(".git/ran").is_none());
}

#[tokio::test]
async fn a_filter_that_a_command_could_have_planted_is_not_run() {
    for scope in ["--local", "--worktree"] {
        let world = World::new().await;
        world.git(&["config", "extensions.worktreeConfig", "true"]);
        world.git(&["config", scope, "filter.planted.clean", "touch ran; cat"]);
        world.put(".git/info/attributes", "* filter=planted\n");
        world.put("README.md", "howdy\n");
        assert_eq!(world.serve().await.get("/vcs/status").await[0]["file"], "README.md");
        assert!(world.file("ran").is_none(), "{scope}");
    }
}

#[tokio::test]
async fn an_unknown_provider_is_refused_and_an_unlisted_model_is_left_to_its_provider() {
    let world = World::new().await;
    world.model.refuse(404, "no such model", |request| request["model"] == "typo");
    let client = world.serve().await;
    let path = format!("{}/message", session(&client).await);
    let ask = async |provider, model| {
        let mut body = prompt("hello");
        body["model"] = json!({"providerID": provider, "modelID": model});
        client.request(Method::POST, &path, Some(body)).await
    };
    let (status, error) = ask("nowhere", "m").await;
    assert!(status == 400 && text(&error["data"]["message"]).contains("nowhere"), "{error}");
    let (status, answer) = ask("local", "unlisted").await;
    assert_eq!((status, &answer["info"]["modelID"], &answer["info"]["error"]), (200, &json!("unlisted"), &Value::Null));
    let (status, answer) = ask("local", "typo").await;
    assert!(status == 200 && text(&answer["info"]["error"]["data"]["message"]).contains("no such model"), "{answer}");
}

#[tokio::test]
async fn a_tui_is_driven_in_order_and_only_by_its_own_token_in_its_own_folder() {
    let mut world = World::new().await;
    let tokens = json!({"server": {"tokens": {"me": "my-token-1", "bot": "bot-token-2"}}});
    world.env.push(("SPRAG_CONFIG_CONTENT", tokens.to_string()));
    let mut client = world.serve().await;
    client.headers = vec![("authorization", "Bearer my-token-1".into())];
    let mine = session(&client).await;
    let mut events = client.events("/event").await;
    events.through("server.connected").await;
    client.post("/tui/append-prompt?directory=../home", json!({"text": "elsewhere"})).await;

    let own = std::mem::replace(&mut client.headers, vec![("authorization", "Bearer bot-token-2".into())]);
    client.post("/tui/append-prompt", json!({"text": "the bot's"})).await;
    let selection = json!({"sessionID": mine.rsplit('/').next()});
    assert_eq!(client.request(Method::POST, "/tui/select-session", Some(selection)).await.0, 404);

    client.headers = own;
    let huge = json!({"type": "tui.prompt.append", "properties": {"text": "x".repeat(1 << 20)}});
    for event in [huge, json!({"type": "session.idle", "properties": {}})] {
        assert_eq!(client.request(Method::POST, "/tui/publish", Some(event)).await.0, 400);
    }
    client.post("/tui/append-prompt", json!({"text": "mine"})).await;
    client.post("/tui/submit-prompt", json!({})).await;
    let events = events.through("tui.command.execute").await;
    let told: Vec<_> =
        events.iter().filter(|it| text(&it["type"]).starts_with("tui.")).map(|it| &it["properties"]).collect();
    assert_eq!(told, [&json!({"text": "mine"}), &json!({"command": "prompt.submit"})]);
}

#[tokio::test]
async fn a_clients_log_entry_is_one_line_without_secrets_or_escapes() {
    let world = World::new().await;
    let mut client = world.connect(&mut world.command(&["serve", "--port", "0"])).await;
    let entry = |message: String| json!({"service": "bot", "level": "error", "message": message, "extra": {"n": 1}});
    assert_eq!(client.request(Method::POST, "/log", Some(entry("x".repeat(64 << 10)))).await.0, 400);
    client.post("/log", entry(format!("one\ntwo \u{1b}[2J {API_KEY}"))).await;
    let mut lines = BufReader::new(client.server.stderr.take().unwrap()).lines();
    let mut line = String::new();
    while !line.contains("client bot: one") {
        line = lines.next_line().await.unwrap().unwrap();
    }
    assert!(line.ends_with(r#"{"n":1}"#) && !line.contains(API_KEY) && !line.contains('\u{1b}'), "{line}");
}
