//! An MCP server's resources, prompts and questions, in the revisions with and without a handshake.

use reqwest::Method;
use serde_json::{Value, json};

use crate::client::{Client, Events, text};
use crate::model::{Step, call, messages, say};
use crate::tmux::Tmux;
use crate::world::World;

const REVISIONS: [&str; 2] = ["old", "new"];

async fn world_with(revision: &str) -> World {
    let mut world = World::new().await;
    world.put("../server.sh", include_str!("mcp_rich_server.sh"));
    world.settings["mcp"]["inn"] = json!({"command": ["sh", world.root.join("server.sh"), revision]});
    world
}

fn book() -> Step {
    call("inn_book", json!({}))
}

/// Starts a turn that books, through OpenCode's routes, and returns its session.
async fn start_booking(world: &World, client: &Client) -> (String, Events) {
    let session = format!("/session/{}", text(&client.post("/session", json!({"title": "test"})).await["id"]));
    let mut events = client.events("/event").await;
    events.through("server.connected").await;
    let prompt = json!({"parts": [{"type": "text", "text": world.model.script([book()])}]});
    client.post(&format!("{session}/prompt_async"), prompt).await;
    (session, events)
}

/// Its route, and its text.
async fn next_question(events: &mut Events) -> (String, String) {
    let asked = events.through("question.asked").await.pop().unwrap()["properties"].take();
    (format!("/question/{}", text(&asked["id"])), text(&asked["questions"][0]["question"]))
}

fn heard(world: &World, method: &str) -> Vec<Value> {
    let lines = world.file("heard").unwrap();
    lines.lines().map(|line| line.parse::<Value>().unwrap()).filter(|it| it["method"] == method).collect()
}

#[tokio::test]
async fn resources_are_listed_and_read_under_the_rules_of_their_server() {
    let steps = || [json!({}), json!({"uri": "menu://today"})].map(|it| call("inn_mcp_resources", it));
    for revision in REVISIONS {
        let mut world = world_with(revision).await;
        assert_eq!(world.play(steps()).await, ["menu://{day} (Day)\nmenu://today (Menu)", "menu://today:\nSoup"]);
        assert!(world.model.requests()[0]["tools"].to_string().contains("inn_mcp_resources"));

        world.settings["permission"] = json!({"inn_*": "deny", "inn_book": "allow"});
        assert!(world.play(steps()).await.iter().all(|result| result.contains("denies")));
        world.settings["permission"] = json!({});
        world.put(".claude/settings.json", r#"{"permissions": {"deny": ["ReadMcpResourceTool"]}}"#);
        assert!(world.play(steps()).await.iter().all(|result| result.contains("denies")));
        assert_eq!(heard(&world, "resources/read").len(), 1);
    }
}

#[tokio::test]
async fn a_prompt_is_a_command_whose_text_runs_and_attaches_nothing() {
    for revision in REVISIONS {
        let world = world_with(revision).await;
        assert!(world.sprag(&["mcp", "list"]).await.stdout.contains("  /inn:order dish [wish]"));
        world.model.on("Order it", [say("Ordered.")]);
        let ran = world.sprag(&["run", "--command", "inn:order", "'pea soup' very hot"]).await;
        assert_eq!(ran.stdout, "Ordered.\n", "{ran:?}");
        assert_eq!(
            heard(&world, "prompts/get")[0]["params"]["arguments"],
            json!({"dish": "pea soup", "wish": "very hot"})
        );
        let sent = messages(&world.model.requests()[0]).last().unwrap()["content"].clone();
        assert_eq!((sent, world.file("ran")), (json!("Order it. !`touch ran` @README.md"), None));

        for (command, advice) in [("inn:order", "write /inn:order dish [wish]"), ("mcp__inn__pay", "has /inn:order")] {
            let ran = world.sprag(&["run", "--command", command]).await;
            assert!(ran.code == 2 && ran.stderr.contains(advice), "{ran:?}");
        }
    }
}

#[tokio::test]
async fn a_servers_question_is_asked_until_the_answer_fits_and_can_be_declined() {
    for revision in REVISIONS {
        let world = world_with(revision).await;
        let client = world.serve().await;
        let (_, mut events) = start_booking(&world, &client).await;
        for (shown, answer) in [("The MCP server inn asks: For how many?", "12"), ("at most 8", "3")] {
            let (route, question) = next_question(&mut events).await;
            assert!(question.contains(shown), "{question}");
            client.post(&format!("{route}/reply"), json!({"answers": [[answer]]})).await;
        }
        events.through("session.idle").await;
        assert_eq!(world.model.results(), ["booked"]);
        assert!(world.file("heard").unwrap().contains(r#""content":{"seats":3}"#));

        let (_, mut events) = start_booking(&world, &client).await;
        client.post(&format!("{}/reject", next_question(&mut events).await.0), json!({})).await;
        events.through("session.idle").await;
        assert_eq!((world.model.results(), world.file("bookings")), (vec!["not booked".into()], Some("x\n".into())));
    }
}

#[tokio::test]
async fn opencode_2_lists_prompts_and_shows_a_question_as_a_form() {
    let world = world_with("new").await;
    let client = world.serve().await;
    assert!(client.get("/api/command").await.to_string().contains("inn:order"));
    let mut stream = client.events("/api/event").await;
    stream.next().await;
    for (method, path, closing, result) in [
        (Method::POST, "/reply", "form.replied", "booked"),
        (Method::DELETE, "?message=4", "form.cancelled", "not booked"),
    ] {
        let (session, mut events) = start_booking(&world, &client).await;
        let form = stream.through("form.created").await.pop().unwrap()["data"]["form"].take();
        assert_eq!(client.get(&format!("/api{session}/form")).await["data"], json!([form]));
        let route = format!("/api{session}/form/{}{path}", text(&form["id"]));
        client
            .build(method, &route)
            .json(&json!({"answer": {"q0": "3"}}))
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
        stream.through(closing).await;
        events.through("session.idle").await;
        assert_eq!(world.model.results(), [result]);
    }
}

#[tokio::test]
async fn a_crash_during_a_question_withdraws_it_and_does_not_repeat_the_call() {
    for revision in REVISIONS {
        let world = world_with(revision).await;
        let client = world.serve().await;
        let (session, mut events) = start_booking(&world, &client).await;
        let (route, _) = next_question(&mut events).await;
        let client = world.restart(client).await;
        client.answer(&session.replace("/session/", "/sessions/")).await;
        assert!(world.model.results()[0].contains("outcome is unknown"));
        assert_eq!(client.get("/question").await, json!([]));
        let late = client.request(Method::POST, &format!("{route}/reply"), Some(json!({"answers": [["3"]]}))).await;
        assert_eq!((late.0, heard(&world, "tools/call").len(), world.file("bookings")), (404, 1, None));
    }
}

#[tokio::test]
async fn a_cancel_closes_the_question() {
    for revision in REVISIONS {
        let world = world_with(revision).await;
        let client = world.serve().await;
        let (session, mut events) = start_booking(&world, &client).await;
        next_question(&mut events).await;
        client.post(&format!("{session}/abort"), json!({})).await;
        events.through("question.rejected").await;
        assert_eq!((client.get("/question").await, world.file("bookings")), (json!([]), None));
    }
}

#[tokio::test]
async fn with_nobody_there_a_question_is_declined_and_the_model_is_told() {
    for revision in REVISIONS {
        let results = world_with(revision).await.play([book()]).await;
        assert!(results[0].starts_with("not booked\n<note>Sprag declined") && results[0].contains("For how many?"));
    }
}

#[tokio::test]
async fn a_task_waits_for_the_answer_and_passes_on_no_other_words() {
    let world = world_with("old").await;
    world.add_task("dine", &[], [1, 2, 3].map(|day| call("inn_book", json!({"day": day})))).await;
    world.task_exits(3, &["wait"]).await;
    assert!(world.tasks(&["show", "dine"]).await.contains("For how many?"));
    for answer in ["deny", "2"] {
        world.tasks(&["answer", "dine", answer]).await;
        world.task_exits(3, &["wait"]).await;
    }
    world.tasks(&["send", "dine", &world.model.script([])]).await;
    world.tasks(&["wait"]).await;
    assert_eq!(
        (world.result_of("dine", "bookings"), world.result_of("dine", "heard").matches("\"action\"").count()),
        ("x\n".into(), 3)
    );
    assert!(world.result_of("dine", "heard").contains(r#""action":"cancel""#));
}

#[tokio::test]
async fn the_terminal_completes_a_prompt_and_asks_a_servers_question() {
    let world = world_with("new").await;
    world.model.on("Order it", [book(), say("Table for two.")]);
    let tmux = Tmux::chat(&world, 100, 24).await;
    tmux.write("/inn:");
    tmux.see("dish [wish] Order a dish").await;
    tmux.enter("order soup");
    tmux.see("For how many?").await;
    tmux.see("Send the server nothing").await;
    tmux.enter("2");
    tmux.idle_after("Table for two.").await;
    assert!(world.file("heard").unwrap().contains(r#""content":{"seats":2}"#));
}
