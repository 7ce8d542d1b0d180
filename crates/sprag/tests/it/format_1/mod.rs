//! What commit 12d5d9d stored, in format 1. Every later version must open it whole, continue it and undo it.
//!
//! `python3 -m trials fixture` made the archive with that build. Never make it again with a later one: when one of
//! these tests fails, users' data would fail too.

mod unpack;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::client::{Client, text};
use crate::gated::{Gated, done};
use crate::model::{bash, say};
use crate::world::{World, until};

/// The stored data, with the commands running in one case's folder.
async fn open(case: &str) -> World {
    let mut world = unpack::unpack().await;
    let mut provider = world.settings["provider"]["local"].take();
    provider["models"] = json!({"scripted": {}});
    world.settings = json!({"model": "trial/scripted", "provider": {"trial": provider}});
    world.repo = world.root.join(case);
    world
}

fn beside(world: &World, name: &str) -> String {
    fs::read_to_string(world.root.join(name)).unwrap()
}

fn session_id(world: &World, case: &str) -> String {
    text(&serde_json::from_str::<Value>(&beside(world, "index.json")).unwrap()["sessions"][case])
}

async fn serve(world: &World, case: &str) -> (Client, String) {
    (world.serve().await, format!("/sessions/{}", session_id(world, case)))
}

async fn succeed(world: &World, args: &[&str]) -> String {
    let ran = world.sprag(args).await;
    assert_eq!(ran.code, 0, "{args:?}: {ran:?}");
    ran.stdout
}

/// The messages of the latest request that holds the phrase.
fn request_with(world: &World, phrase: &str) -> String {
    let requests = world.model.requests().into_iter().map(|request| request["messages"].to_string());
    requests.rev().find(|request| request.contains(phrase)).unwrap()
}

/// A later version may add fields.
#[track_caller]
fn assert_holds(new: &Value, old: &Value, place: &str) {
    match (new, old) {
        (_, Value::Object(old)) => {
            for (key, value) in old {
                assert_holds(&new[key], value, &format!("{place}.{key}"));
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            for (index, (new, old)) in new.iter().zip(old).enumerate() {
                assert_holds(new, old, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

/// Each file's contents, with `-> ` before a link's target and `* ` before a program.
type Files = BTreeMap<PathBuf, String>;

fn files(workspace: &Path) -> Files {
    let (mut files, mut pending) = (Files::new(), vec![workspace.to_owned()]);
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(workspace).unwrap().to_owned();
        if let Ok(target) = path.read_link() {
            files.insert(name, format!("-> {}", target.display()));
        } else if path.is_file() {
            let mark = if path.metadata().unwrap().permissions().mode() & 0o100 == 0 { "" } else { "* " };
            files.insert(name, format!("{mark}{}", fs::read(&path).unwrap().escape_ascii()));
        } else if !path.ends_with(".git") {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        }
    }
    files
}

/// A repository as its user left it, with these files put in.
fn original(and: &[(&str, &str)]) -> Files {
    let files = [
        ("committed", r"committed\n"),
        ("deleted", r"deleted\n"),
        ("edited", r"one\ntwo\nthree\nfour\n"),
        ("modified", r"modified\nby the user\n"),
        ("tool", r"tool\n"),
        ("untracked", r"untracked\n"),
    ];
    files.iter().chain(and).map(|(name, contents)| (name.into(), contents.to_string())).collect()
}

#[tokio::test]
async fn finished_turns_read_as_they_did_and_go_on_from_their_summary() {
    let world = open("history").await;
    succeed(&world, &["gc"]).await;
    let (client, session) = serve(&world, "history").await;
    let snapshot = client.get(&session).await;
    assert_holds(&snapshot, &serde_json::from_str(&beside(&world, "snapshot.json")).unwrap(), "snapshot");
    let artifact = text(&snapshot["messages"][2]["calls"][0]["result"]["output_artifact"]);
    assert_eq!(client.get(&format!("/artifacts/{artifact}")).await, "line\n".repeat(30_000));
    let children = client.get(&format!("/session/{}/children", session_id(&world, "history"))).await;
    assert_eq!(client.answer(&format!("/sessions/{}", text(&children[0]["id"]))).await, "The survey is done.");

    let prompt = world.model.script([bash("echo new > new"), say("Went on.")]);
    assert_eq!(succeed(&world, &["run", "--continue", &prompt]).await, "Went on.\n");
    let request = request_with(&world, &prompt);
    // The summary is the word that the scripted model gave for it.
    assert!(request.contains("Unscripted") && request.contains("[after the summary]"), "{request}");
    assert!(!request.contains("yes line"), "{request}");
    succeed(&world, &["session", "undo"]).await;
    assert_eq!(world.file("new"), None);
}

#[tokio::test]
async fn an_export_is_imported_with_its_subagent_and_continued() {
    let mut world = open("history").await;
    world.env.push(("XDG_DATA_HOME", world.root.join("elsewhere").display().to_string()));
    let id = succeed(&world, &["session", "import", "../export.json"]).await;
    let exported = succeed(&world, &["session", "export", id.trim(), "--format", "markdown"]).await;
    for said in ["[history]", "echo surveyed", "The survey is done.", "[after the summary]"] {
        assert!(exported.contains(said), "{said}");
    }
    assert_eq!(succeed(&world, &["run", "--session", id.trim(), "Go on"]).await, "end\n");
    assert!(request_with(&world, "Go on").contains("[after the summary]"));
}

#[tokio::test]
async fn edits_and_commands_are_undone_and_redone_around_a_later_change() {
    let world = open("undo").await;
    succeed(&world, &["gc"]).await;
    succeed(&world, &["session", "redo"]).await;
    assert_eq!(world.file("undone").unwrap(), "undone\n");
    world.put("edited", "one\nTWO\nthree\nfour\nmine\n");
    let done = files(&world.repo);

    for _ in 0..2 {
        succeed(&world, &["session", "undo"]).await;
    }
    let edited = [("edited", r"one\nTWO\nthree\nfour\nmine\n"), ("written", r"written\n")];
    assert_eq!(files(&world.repo), original(&edited));
    succeed(&world, &["session", "undo"]).await;
    assert_eq!(files(&world.repo), original(&[("edited", r"one\ntwo\nthree\nfour\nmine\n")]));
    for _ in 0..3 {
        succeed(&world, &["session", "redo"]).await;
    }
    assert_eq!(files(&world.repo), done);
}

#[tokio::test]
async fn a_finished_command_is_collected_and_undone_from_copies_and_blobs() {
    let world = open("uncollected").await;
    let done = files(&world.repo);
    succeed(&world, &["gc"]).await;
    let (client, session) = serve(&world, "uncollected").await;
    assert_eq!(client.answer(&session).await, "end");
    let result = &client.get(&session).await["messages"][1]["calls"][0]["result"];
    assert!(result["exit_code"] == 7 && text(&result["text"]).contains("finished"), "{result}");
    assert_eq!((&*beside(&world, "started"), &files(&world.repo)), ("once\n", &done));

    client.post(&format!("{session}/undo"), json!({})).await;
    assert_eq!(files(&world.repo), original(&[]));
    client.post(&format!("{session}/redo"), json!({})).await;
    assert_eq!(files(&world.repo), done);
}

#[tokio::test]
async fn a_server_resumes_an_acknowledged_turn_and_the_one_queued_behind_it() {
    let world = open("acknowledged").await;
    world.model.on("[acknowledged]", [say("The first step was asked for again."), say("Resumed.")]);
    world.model.on("[queued]", [say("Dequeued.")]);
    let (client, session) = serve(&world, "acknowledged").await;
    assert_eq!(client.answer(&session).await, "Dequeued.");
    let request = request_with(&world, "[queued]");
    assert!(request.contains("Resumed.") && !request.contains("Half an ans"), "{request}");
    assert_eq!(world.file("tally").unwrap(), "once\n");
}

#[tokio::test]
async fn a_held_turn_goes_on_by_its_message_id_or_by_resume() {
    for by_id in [true, false] {
        let world = open("held").await;
        world.model.on("[held]", [say("The first step was asked for again."), say("Resumed.")]);
        let prompt = beside(&world, "held.txt");
        let args: &[&str] = if by_id { &["run", "--message-id", "held-1", &prompt] } else { &["session", "resume"] };
        assert_eq!(succeed(&world, args).await, "Resumed.\n");
        assert_eq!(world.file("tally").unwrap(), "once\n");
        succeed(&world, &["session", "undo"]).await;
        assert_eq!(world.file("tally"), None);
    }
}

#[tokio::test]
async fn permission_requests_are_answered_for_a_session_and_for_its_subagent() {
    for case in ["permission", "subagent"] {
        let world = open(case).await;
        let (client, session) = serve(&world, case).await;
        let request = client.pending(&session).await;
        assert_eq!(world.file("tally"), None);
        client.post(&request, json!({"decision": "allow_once"})).await;
        assert_eq!(client.answer(&session).await, "end");
        assert_eq!(world.file("tally").unwrap(), "once\n", "{case}");
    }
}

#[tokio::test]
async fn a_question_is_answered() {
    let world = open("question").await;
    let (client, session) = serve(&world, "question").await;
    let question = until("the question", async || client.get("/question").await.get(0).cloned()).await;
    assert_eq!(question["questions"][0]["question"], "Which?");
    client.post(&format!("/question/{}/reply", text(&question["id"])), json!({"answers": [["A"]]})).await;
    assert_eq!(client.answer(&session).await, "end");
    assert!(request_with(&world, "[question]").contains("answer: A"));
}

#[tokio::test]
async fn a_receipt_repeats_its_answer_even_when_its_session_is_gone() {
    let world = open("receipt").await;
    succeed(&world, &["gc", "--older-than", "0"]).await;
    let args = ["run", "--via", "sprag", "--message-id", "receipt-1", &beside(&world, "receipt.txt")];
    assert_eq!(succeed(&world, &args).await, "The receipt's answer.\n");
    assert_eq!((world.model.requests().len(), &*world.file("tally").unwrap()), (0, "once\n"));
}

#[tokio::test]
async fn a_waiting_gate_run_is_approved_and_delivered_and_the_gate_takes_another_push() {
    let world = open("repo").await;
    world.model.on("one step of a gate", [done()]);
    let gated = Gated { origin: world.root.join("origin.git"), world };
    assert_eq!(gated.reach("waiting").await["findings"][0]["description"], "Is this wanted?");
    gated.gate(&["respond", "approve"]).await;
    gated.reach("passed").await;
    assert_eq!(gated.delivered("topic"), Some(gated.head()));

    let next = gated.change("more", "more\n");
    gated.push().await;
    assert_eq!(gated.reach("passed").await["id"], 2);
    assert_eq!(gated.delivered("topic"), Some(next));
}
