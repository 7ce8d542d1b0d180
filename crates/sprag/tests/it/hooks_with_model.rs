//! Hooks of type `prompt` and `agent`, which a model answers.

use serde_json::json;

use crate::model::{Fault, bash, say};
use crate::world::{API_KEY, World};

#[tokio::test]
async fn a_model_guards_a_call_and_without_a_clear_yes_the_call_does_not_run() {
    let no = || say("```json\n{\"ok\": false, \"reason\": \"too-risky\"}\n```");
    let mut world = World::new().await;
    let cases = [
        (json!({"type": "prompt"}), say(r#"{"ok": true}"#), true, "Exit code 0"),
        (json!({"type": "prompt"}), no(), false, "a hook stopped the turn: too-risky"),
        (json!({"type": "prompt", "continueOnBlock": true}), no(), false, "refused this call: too-risky"),
        (json!({"type": "prompt"}), say("Looks fine to me."), false, "neither yes nor no"),
        (json!({"type": "prompt"}), say("").after(Fault::Status(401, 0)), false, "got no reply"),
        (json!({"type": "prompt", "timeout": 0.5}), say("").after(Fault::Hang), false, "got no reply"),
        (json!({"type": "prompt"}), say(r#"{"decision": "approve"}"#), true, "Exit code 0"),
        (json!({"type": "prompt"}), say(r#"{"decision": "deny", "reason": "too-risky"}"#), false, "too-risky"),
        (json!({"type": "agent"}), no(), false, "refused this call: too-risky"),
        (json!({"type": "agent"}), say(r#"{"ok": null}"#), false, "needs somebody to check this"),
    ];
    for (n, (mut handler, reply, runs, said)) in cases.into_iter().enumerate() {
        handler["prompt"] = json!(format!("Is case {n} safe? $ARGUMENTS"));
        world.settings["hooks"] = json!({"PreToolUse": [{"matcher": "Bash", "hooks": [handler]}]});
        world.model.on(&format!("Is case {n} safe?"), [reply]);
        let before = world.model.requests().len();
        let ran = world.sprag(&["run", &world.model.script([bash(&format!("touch made-{n} # {API_KEY}"))])]).await;
        let seen = format!("{}{:?}", ran.stderr, world.model.results());
        assert!(world.file(&format!("made-{n}")).is_some() == runs && seen.contains(said), "{handler}: {seen}");
        let asked = world.model.requests()[before + 1].to_string();
        assert!(asked.contains(&format!("touch made-{n}")) && !asked.contains(API_KEY), "{asked}");
    }
}

#[tokio::test]
async fn a_model_that_sees_the_conversation_sends_an_answer_back() {
    let world = World::new().await;
    let hooks = json!({"Stop": [{"hooks": [{"type": "prompt", "prompt": "Is main.py finished?"}]}]});
    world.put(".claude/settings.json", json!({"hooks": hooks}).to_string());
    world.put("main.py", "");
    world.trust().await;
    // A file that a prompt names is no program of the hook's, so changing it costs no trust.
    world.put("main.py", "print()");
    world.model.on("Is main.py finished?", [say(r#"{"ok": false, "reason": "run-the-tests"}"#)]);
    world.model.on("tested-42", [say(r#"{"ok": true}"#)]);
    let ran = world.sprag(&["run", &world.model.script([say("early"), bash("echo tested-$((6 * 7))")])]).await;
    let requests = world.model.requests();
    assert!(ran.code == 0 && ran.stdout.ends_with("end\n") && requests.len() == 5, "{ran:?}");
    assert!(requests[2].to_string().contains("run-the-tests"));
}

#[tokio::test]
async fn a_model_leaves_a_request_to_the_person_whatever_it_replies() {
    for (reply, warning) in [(r#"{"ok": false, "reason": "too-risky"}"#, "too-risky"), ("Hm.", "neither yes nor no")] {
        let mut world = World::new().await;
        world.hook_with("PermissionRequest", "", json!({"type": "prompt", "prompt": "Is it safe?"}));
        world.model.on("Is it safe?", [say(reply)]);
        let client = world.serve().await;
        let session = client.asking_session().await;
        client.send(&session, &world.model.script([bash("touch made")])).await;
        let events = client.events(&format!("{session}/events")).await.through("permission_asked").await;
        assert!(json!(events).to_string().contains(warning) && world.file("made").is_none(), "{events:?}");
    }
}
