//! Bringing sessions in. The files under `exports` were written by OpenCode 1.19.5 and 2.2.5, with a scripted model.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::model::{Fault, bash, call, messages, read, say, write};
use crate::world::{Ran, World, finish};

const SESSION: &str = include_str!("exports/opencode-session.json");
const SESSION_2: &str = include_str!("exports/opencode2-session.json");
const SUBAGENT: &str = include_str!("exports/opencode-subagent.json");

async fn try_import(world: &World, export: impl AsRef<[u8]>) -> Ran {
    let mut child = world.command(&["session", "import", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(export.as_ref()).await.unwrap();
    finish(child).await
}

/// Returns the session's id.
async fn import(world: &World, export: impl AsRef<[u8]>) -> String {
    let ran = try_import(world, export).await;
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.stdout.trim().into()
}

async fn json_of(world: &World, args: &[&str]) -> Value {
    let ran = world.sprag(&[args, &["--format", "json"]].concat()).await;
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
}

async fn session_count(world: &World) -> u64 {
    let stats = json_of(world, &["stats", "--all"]).await;
    stats["sessions"].as_u64().unwrap() + stats["subagents"].as_u64().unwrap()
}

/// The request that the model gets for one more message. It refuses one whose calls and results do not pair up.
async fn go_on(world: &World, id: &str) -> Value {
    world.model.on("go on", [say("gone on")]);
    let ran = world.sprag(&["run", "-s", id, "go on"]).await;
    assert_eq!(ran.stdout, "gone on\n", "{ran:?}");
    world.model.requests().pop().unwrap()
}

fn without_ids(text: &str) -> String {
    regex::Regex::new(r"\b(ses|msg|call|out|patch)_\w{20,}").unwrap().replace_all(text, "ID").into()
}

/// A session with a subagent, a long output, a compaction, and turns that are discarded, failed and undone.
async fn eventful_world() -> World {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["m"] = json!({"cost": {"input": 100_000, "output": 0}});
    let errand = world.model.script([read("README.md"), say("found")]);
    let task = call("task", json!({"description": "look", "prompt": errand, "subagent_type": "general"}));
    world.play([write("made.txt", "x").thinking("hm"), read("missing").and(task), bash("seq 100000")]).await;
    world.model.on("Write the new summary", [say("the gist")]);
    world.model.on("dropped", [say("soon gone")]);
    world.model.on("undone", [say("taken back")]);
    world.model.on("fails", [say("no").after(Fault::Status(401, 0))]);
    for args in ["session compact", "run -c dropped", "session undo", "run -c fails", "run -c undone", "session undo"] {
        world.sprag(&args.split(' ').collect::<Vec<_>>()).await;
    }
    world
}

#[tokio::test]
async fn our_own_export_comes_back_the_same() {
    let (there, here) = (eventful_world().await, World::new().await);
    let export = json_of(&there, &["session", "export"]).await;
    let id = import(&here, export.to_string()).await;

    let mut accounts = Vec::new();
    for world in [&there, &here] {
        let page = without_ids(&world.sprag(&["session", "export", "--format", "markdown"]).await.stdout);
        let listed = json_of(world, &["session", "list"]).await;
        let facts =
            ["title", "status", "usage", "cost_usd", "created_at", "updated_at"].map(|it| listed[0][it].clone());
        let sessions = json_of(world, &["session", "export"]).await["sessions"].take();
        let artifacts: Vec<_> = sessions[0]["artifacts"].as_object().unwrap().values().cloned().collect();
        let events = sessions.as_array().unwrap().iter().flat_map(|it| it["events"].as_array().unwrap());
        let replies = events.filter(|it| it["type"] == "step_finished");
        // A provider's own data is left behind.
        let unsigned = |it: Value| it.to_string().replace(r#","replay":{"field":"reasoning_content"}"#, "");
        let replies: Vec<_> = replies.map(|it| unsigned(json!([it["created_at"], it["payload"]["reply"]]))).collect();
        assert!(
            artifacts.len() == 1 && page.contains("> found") && page.contains("(undone") && page.contains("(failed:")
        );
        accounts.push((page, facts, artifacts, replies, json_of(world, &["stats"]).await));
    }
    assert_eq!(accounts[0], accounts[1]);

    let again = json_of(&here, &["session", "export"]).await;
    for export in [&export, &again] {
        assert_eq!(import(&here, export.to_string()).await, id);
    }
    assert_eq!(import(&there, export.to_string()).await, export["sessions"][0]["id"]);
    assert_eq!((session_count(&here).await, session_count(&there).await), (2, 2));

    let original = go_on(&there, export["sessions"][0]["id"].as_str().unwrap()).await;
    assert_eq!(messages(&go_on(&here, &id).await)[1..], messages(&original)[1..]);

    here.sprag(&["session", "delete", &id]).await;
    assert_ne!(import(&here, export.to_string()).await, id);
    assert_eq!(session_count(&here).await, 2);
}

#[tokio::test]
async fn opencodes_export_is_listed_served_and_continued() {
    let world = World::new().await;
    let id = import(&world, SESSION).await;
    let (source, listed) = (SESSION.parse::<Value>().unwrap(), json_of(&world, &["session", "list"]).await);
    let client = world.serve().await;
    let served = client.get(&format!("/session/{id}")).await;
    for fact in ["title", "time", "tokens"] {
        assert_eq!(served[fact], source["info"][fact]);
    }
    assert!((listed[0]["cost_usd"].as_f64().unwrap() - source["info"]["cost"].as_f64().unwrap()).abs() < 1e-9);
    assert_eq!(served["directory"], world.repo.to_str().unwrap());

    let parts = |messages: &Value| {
        let parts = messages.as_array().unwrap().iter().flat_map(|message| message["parts"].as_array().unwrap());
        let told = parts.filter(|it| !matches!(it["type"].as_str().unwrap(), "step-start" | "step-finish" | "patch"));
        let fields =
            ["/type", "/text", "/url", "/tool", "/state/status", "/state/input", "/state/error", "/state/time"];
        let mut told: Vec<_> = told.map(|part| json!(fields.map(|field| part.pointer(field))).to_string()).collect();
        told.retain(|part| !part.starts_with(r#"["text","""#));
        told.sort();
        told
    };
    let served = client.get(&format!("/session/{id}/message")).await;
    assert_eq!(parts(&served), parts(&source["messages"]));
    assert_eq!(served.as_array().unwrap().last().unwrap()["info"]["error"]["name"], "MessageAbortedError");
    assert_eq!(client.get(&format!("/session/{id}/todo")).await[0]["content"], "Check the spelling");

    let child = import(&world, SUBAGENT).await;
    assert_eq!(client.get(&format!("/session/{id}/children")).await[0]["id"], child);
    assert!(served.to_string().contains(&format!(r#""sessionId":"{child}""#)), "the call leads to the subagent");

    let request = go_on(&world, &id).await["messages"].to_string();
    assert!(request.contains("replaced by this summary") && request.contains("Tool execution aborted"), "{request}");
    assert!(!request.contains("The greeting is tidy"), "{request}");
    assert_eq!(world.file("started"), None);
}

#[tokio::test]
async fn opencode_2s_export_is_shown_and_continued() {
    let world = World::new().await;
    let id = import(&world, SESSION_2).await;
    let (source, listed) = (SESSION_2.parse::<Value>().unwrap(), json_of(&world, &["session", "list"]).await);
    assert_eq!(listed[0]["usage"]["input"], source["info"]["tokens"]["input"]);
    let page = world.sprag(&["session", "export", "--format", "markdown"]).await.stdout;
    for shown in [r#""filePath":"a.txt""#, "-one\n+two", "### bash (failed)", "### task", "(failed: no such field"] {
        assert!(page.contains(shown), "{shown} in {page}");
    }
    assert!(!page.contains("unknown") && !page.contains("(cancelled)"), "{page}");

    // The model sees the summary, the message that the compaction kept, and all that came later.
    let request = go_on(&world, &id).await["messages"].to_string();
    for seen in ["## Objective", "executed by the user", "script-11", "Attached file: a.txt\\n\\ntwo", "A plan."] {
        assert!(request.contains(seen), "{seen} in {request}");
    }
    assert!(!request.contains("Looking."), "{request}");
}

#[tokio::test]
async fn opencode_2s_export_may_end_after_any_message() {
    let (world, mut export) = (World::new().await, SESSION_2.parse::<Value>().unwrap());
    for length in (1..export["messages"].as_array().unwrap().len()).rev() {
        export["messages"].as_array_mut().unwrap().truncate(length);
        export["info"]["id"] = format!("ses_{length}").into();
        go_on(&world, &import(&world, export.to_string()).await).await;
    }
}

#[tokio::test]
async fn opencodes_kept_tail_and_revert_decide_what_the_model_sees() {
    let (world, mut export) = (World::new().await, SESSION.parse::<Value>().unwrap());
    export["messages"][6]["parts"][0]["tail_start_id"] = export["messages"][4]["info"]["id"].clone();
    export["info"]["revert"] = json!({"messageID": export["messages"][15]["info"]["id"]});
    export["messages"][9]["parts"][1]["state"] = json!({"status": "running", "input": {}, "time": {"start": 1}});
    let request = go_on(&world, &import(&world, export.to_string()).await).await["messages"].to_string();
    let sees = ["Check the spelling", "echo checked", "outcome is unknown", "This one fails", "Wait a while"];
    assert_eq!(sees.map(|text| request.contains(text)), [false, true, true, true, false], "{request}");
}

#[tokio::test]
async fn marks_line_ends_a_first_line_and_half_a_character_do_not_matter() {
    let world = World::new().await;
    let title = SESSION.replacen("Tidy the greeting", r"Tidy \ud83d\ude00 \\ud83d \ud83d", 1);
    world.put("a.json", format!("\u{feff}Exporting session: ses_1\n{title}").replace('\n', "\r\n"));
    world.put("sub/file", "");
    let ran = world.sprag(&["session", "import", "a.json", "--dir", "sub"]).await;
    let listed = json_of(&world, &["session", "list", "--all"]).await;
    assert_eq!(listed[0]["title"], "Tidy 😀 \\ud83d \u{fffd}", "{ran:?}");
    assert_eq!(listed[0]["directory"], world.repo.join("sub").to_str().unwrap());
}

#[tokio::test]
async fn an_export_of_open_turns_brings_nothing_into_force() {
    let (there, here) = (World::new().await, World::new().await);
    let client = there.serve().await;
    let session = client.session(json!({"mode": "build", "rules": [{"tool": "edit", "action": "allow"}]})).await;
    let steps = [write("made.txt", "x"), read("README.md"), bash("touch ran")];
    let contract = json!({"verify": "touch verified"});
    client.post(&format!("{session}/messages"), json!({"text": there.model.script(steps), "contract": contract})).await;
    client.pending(&session).await;
    client.send(&session, "queued").await;
    let mut export = json_of(&there, &["session", "export"]).await;
    for event in export["sessions"][0]["events"].as_array_mut().unwrap() {
        let (kind, payload) = (event["type"].clone(), &mut event["payload"]);
        match kind.as_str().unwrap() {
            "session_created" => {
                payload["holder"] = "planted".into();
                payload["rules"][0]["pattern"] = "planted".into();
                payload["remembered"] = payload["rules"].clone();
            }
            "context_fixed" => payload["system"] = "planted".into(),
            "message_accepted" => (payload["system"], payload["model"]) = ("planted".into(), "theirs/m".into()),
            _ => {}
        }
    }
    here.put("made.txt", "x");
    let id = import(&here, export.to_string()).await;

    let client = here.serve().await;
    let snapshot = client.get(&format!("/sessions/{id}")).await;
    assert_eq!((&snapshot["session"]["status"], &snapshot["pending_permissions"]), (&json!("idle"), &json!([])));
    let stored = json_of(&here, &["session", "export"]).await.to_string();
    assert!(!stored.contains("planted") && !stored.contains("touch verified"), "{stored}");
    assert!(here.sprag(&["session", "resume"]).await.stderr.contains("nothing to resume"));
    for verb in ["undo", "redo"] {
        let ran = here.sprag(&["session", verb]).await;
        assert!(ran.code == 0 && ran.stderr.contains("was imported"), "{ran:?}");
        assert_eq!(here.file("made.txt").as_deref(), Some("x"));
    }
    assert!(here.model.requests().is_empty());

    let request = go_on(&here, &id).await["messages"].to_string();
    assert!(request.contains("Not run") && !request.contains("queued"), "{request}");
    assert_eq!([here.file("ran"), here.file("verified")], [None, None]);
}

#[tokio::test]
async fn a_turn_that_failed_elsewhere_is_not_resumed_here() {
    let (there, here) = (World::new().await, World::new().await);
    there.sprag(&["run", &there.model.script([say("no").after(Fault::Status(401, 0))])]).await;
    import(&here, json_of(&there, &["session", "export"]).await.to_string()).await;
    assert!(here.sprag(&["session", "resume"]).await.stderr.contains("nothing to resume"));
    assert!(here.model.requests().is_empty());
}

#[tokio::test]
async fn a_bad_file_is_refused_with_the_next_step_and_leaves_nothing() {
    let (there, here) = (eventful_world().await, World::new().await);
    let export = json_of(&there, &["session", "export"]).await;
    let with = |pointer: &str, value: Value| {
        let mut export = export.clone();
        *export.pointer_mut(pointer).unwrap() = value;
        export.to_string()
    };
    let artifact = export["sessions"][0]["artifacts"].as_object().unwrap().keys().next().unwrap();
    let cases = [
        (String::new(), "not an export; make one with"),
        ("# Notes\n\n```\n{a}\n```".into(), "not an export; make one with"),
        (r#"{"name": "a package"}"#.into(), "not an export; make one with"),
        (SESSION[..SESSION.len() / 2].into(), "cut off at line"),
        (SESSION.replace(r#""role": "user""#, r#""role": "robot""#), "export it again, or upgrade"),
        (with("/version", 2.into()), "a newer Sprag"),
        (with("/event_version", 99.into()), "a newer Sprag"),
        (with("/sessions", json!([])), "takes 1 to"),
        (with("/sessions/1/events/3/seq", 9.into()), "does not fit the events before it; export it again"),
        (export.to_string().replace(artifact, "../../escaped"), "an id is"),
        // The first session's artifact has been written by the time that this is found.
        (with("/sessions/1/events/0/payload/lineage", Value::Null), "not after its parent"),
    ];
    for (file, expected) in cases {
        let ran = try_import(&here, file).await;
        assert!(ran.code == 2 && ran.stderr.contains(expected), "{expected}: {ran:?}");
    }
    std::fs::File::create(here.repo.join("huge")).unwrap().set_len(1 << 30).unwrap();
    for (file, expected) in [("huge", "over 512 MiB"), ("missing", "name the file")] {
        assert!(here.sprag(&["session", "import", file]).await.stderr.contains(expected), "{file}");
    }
    assert_eq!(session_count(&here).await, 0);
    assert_eq!(here.root.join("home/.local/share/sprag/artifacts").read_dir().unwrap().count(), 0);
}
