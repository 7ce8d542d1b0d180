//! Replies that must not pass for an answer: refused ones, empty ones, and calls written as text.

use crate::model::{Step, bash, messages, say, write};
use crate::world::{Ran, World};

const CALL: &str = r#"{"name": "write", "arguments": {"filePath": "example.txt", "content": "an example"}}"#;

/// Also gives the number of requests.
async fn run(world: &World, task: &str, steps: impl IntoIterator<Item = Step>) -> (Ran, usize) {
    let before = world.model.requests().len();
    let ran = world.sprag(&["run", &format!("{task} {}", world.model.script(steps))]).await;
    (ran, world.model.requests().len() - before)
}

#[tokio::test]
async fn the_calls_of_a_refused_reply_do_not_run() {
    let world = World::new().await;
    let (ran, requests) = run(&world, "", [bash("touch ran").filtered()]).await;
    assert!(ran.code == 1 && requests == 1 && ran.stderr.contains("declined"), "{ran:?}");
    assert_eq!((world.sprag(&["run", "-c", "and now?"]).await.code, world.file("ran")), (0, None));
}

#[tokio::test]
async fn an_empty_reply_after_work_is_nudged_once_and_then_accepted() {
    let world = World::new().await;
    let (ran, requests) = run(&world, "", [bash("echo x >> count"), say("")]).await;
    assert_eq!((ran.code, requests, &*world.file("count").unwrap()), (0, 3, "x\n"), "{ran:?}");
    assert!(messages(&world.model.requests()[2]).last().unwrap().to_string().contains("reply was empty"));
}

#[tokio::test]
async fn a_call_written_as_text_is_corrected_once_and_then_fails_the_turn() {
    let world = World::new().await;
    for text in [
        format!("<tool_call>\n{CALL}\n</tool_call>"),
        format!("I will fix example.py now.\n{CALL}\nThat is done."),
        format!("Let me write it.\n```json\n{CALL}\n```"),
        format!("[TOOL_CALLS][{CALL}]"),
        "[TOOL_CALLS]bash[ARGS]{\"command\": \"ls\"}".into(),
        "<function=Read>\n<parameter=filePath>a</parameter>\n</function>".into(),
        "<tool_call>bash\n<arg_key>command</arg_key>".into(),
        "{'name': 'bash', 'parameters': {'command': 'ls".into(),
        "{\"arguments\": {\"command\": \"ls\"}, \"name\": \"bash\"}".into(),
        "[bash(command=\"ls\")]".into(),
    ] {
        let (ran, requests) = run(&world, "Add an example.", [say(&text), say(&text), say(&text)]).await;
        assert!(ran.code == 1 && requests == 2 && ran.stderr.contains("chat template"), "{text}: {ran:?}");
    }
    let id = run(&world, "", [say(CALL), say(CALL), write("a", "x")]).await.0.stderr;
    let id = id.lines().last().unwrap().split(' ').next().unwrap();
    let resumed = world.sprag(&["session", "resume", id]).await;
    assert_eq!(
        (resumed.code, world.file("a").as_deref(), world.file("example.txt")),
        (0, Some("x"), None),
        "{resumed:?}"
    );
}

#[tokio::test]
async fn prose_in_place_of_the_corrected_call_is_no_success() {
    let world = World::new().await;
    let claim = say("I have added an example, and all tests pass.");
    for written in [CALL.into(), format!("I will write it.\n{CALL}\nThat is done.")] {
        let (ran, requests) = run(&world, "", [say(&written), claim.clone(), claim.clone()]).await;
        assert!(ran.code == 1 && requests == 2 && ran.stderr.contains("chat template"), "{ran:?}");
        let id = ran.stderr.lines().last().unwrap().split(' ').next().unwrap();
        assert_eq!(world.sprag(&["session", "resume", id]).await.code, 1);
    }
    for answer in [say("That was only an example."), say(&format!("For example:\n{CALL}")), write("a", "x")] {
        let (ran, _) = run(&world, "", [say(CALL), answer]).await;
        assert_eq!(ran.code, 0, "{ran:?}");
    }
}

#[tokio::test]
async fn a_model_that_takes_the_correction_goes_on() {
    let world = World::new().await;
    let (ran, _) = run(&world, "", [say(CALL), write("a", "x"), say(CALL), write("b", "x")]).await;
    assert!(ran.code == 0 && world.file("b").is_some(), "{ran:?}");
}

#[tokio::test]
async fn an_answer_that_only_shows_a_call_stands() {
    let world = World::new().await;
    for (task, text) in [
        ("", format!("A call looks like this:\n```json\n{CALL}\n```")),
        ("", format!("The template wraps it, e.g. <tool_call>{CALL}</tool_call>, and the server parses that.")),
        ("", format!("The log has `{CALL}` in line 3.")),
        ("", format!("{CALL}\nThat is only an example.")),
        ("Show me the JSON of a tool call.", CALL.into()),
        ("", r#"{"name": "get_weather", "arguments": {}}"#.into()),
        ("", r#"{"name": "read", "description": "Reads.", "parameters": {}}"#.into()),
        ("", r#"{"steps": [{"name": "lint"}, {"name": "write"}]}"#.into()),
    ] {
        let (ran, requests) = run(&world, task, [say(&text)]).await;
        assert_eq!((ran.code, requests), (0, 1), "{text}: {ran:?}");
    }
    let explained = say(&format!("The fixture holds\n{CALL}\nwhich is why the test fails."));
    assert_eq!(run(&world, "", [bash("true"), explained.clone(), explained]).await.0.code, 0);
}
