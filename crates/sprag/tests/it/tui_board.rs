//! `sprag task` alone, and the conversation of a task, in tmux.

use serde_json::json;

use crate::model::{Step, bash, call, say, write};
use crate::tmux::Tmux;
use crate::world::{World, until};

async fn open(world: &World, width: u16, height: u16, command: &str) -> Tmux {
    let tmux = Tmux::open(world, width, height);
    tmux.see("shell>").await;
    tmux.enter(command);
    tmux
}

/// Without the scrollback.
fn visible(tmux: &Tmux) -> String {
    tmux.run(&["capture-pane", "-p"])
}

/// Waits for a visible line that has all these words.
async fn line(tmux: &Tmux, words: &[&str]) -> String {
    let has_all = |line: &str| words.iter().all(|word| line.contains(word));
    tmux.until(&words.join(" "), |_| visible(tmux).lines().any(has_all)).await;
    visible(tmux)
}

fn question(text: &str) -> Step {
    let options = json!([{"label": "red", "description": "warm"}, {"label": "teal", "description": "cool"}]);
    call("question", json!({"questions": [{"question": text, "header": "Colour", "options": options}]}))
}

fn has_sent(world: &World, text: &str) -> bool {
    world.model.requests().iter().any(|request| request.to_string().contains(text))
}

#[tokio::test]
async fn a_task_is_added_read_landed_and_removed_by_keys() {
    let world = World::new().await;
    let lines: String = (1..=100).map(|number| format!("line {number}.\n")).collect();
    world.model.on("count up", [write("numbers", &lines), say("I have counted.")]);
    world.put("draft", "not committed");
    let tmux = open(&world, 80, 24, "sprag task").await;
    tmux.see("No tasks yet").await;
    tmux.press(&["n"]);
    tmux.enter("count");
    tmux.see("Which command").await;
    tmux.press(&["Escape"]);
    line(&tmux, &["New task"]).await;
    tmux.enter(" up");
    tmux.enter("test -s numbers");
    line(&tmux, &["Added count-up", "uncommitted changes were left out"]).await;
    line(&tmux, &["❯", "count-up", "done", "+100 -0", "✓"]).await;
    tmux.see("I have counted.").await;

    tmux.press(&["d"]);
    assert!(!line(&tmux, &["+line 1."]).await.contains("+line 100."));
    let coloured = tmux.run(&["capture-pane", "-p", "-e"]);
    assert!(coloured.lines().any(|line| line.contains("\x1b[32m") && line.contains("+line 1.")), "{coloured}");
    tmux.press(&["G"]);
    line(&tmux, &["+line 100."]).await;
    tmux.press(&["q", "D", "y"]);
    line(&tmux, &["count-up is kept"]).await;
    tmux.press(&["l", "y"]);
    line(&tmux, &["❯", "count-up", "landed"]).await;
    assert_eq!(world.file("numbers"), Some(lines));
    tmux.press(&["D", "y"]);
    line(&tmux, &["No tasks yet"]).await;
    tmux.press(&["q"]);
    tmux.back_in_shell().await;
}

#[tokio::test]
async fn those_that_ask_come_first_and_the_selection_stays_on_its_task() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": "ask"});
    world.add_task("first", &[], [write("a", "a")]).await;
    world.tasks(&["wait"]).await;
    let tmux = open(&world, 100, 24, "sprag task").await;
    line(&tmux, &["❯", "first", "done"]).await;
    let steps = [bash("echo \x1b[2Jhi > b"), bash("echo no > c"), question("Which colour?"), bash("echo d > d")];
    world.add_task("asks", &[], steps).await;
    let screen = line(&tmux, &["asks", "waiting", r"echo \u{1b}[2Jhi"]).await;
    assert!(screen.find("? asks") < screen.find("❯ ● first") && screen.contains("1 needs you"), "{screen}");

    tmux.press(&["Up", "a"]);
    line(&tmux, &["Allow bash echo"]).await;
    tmux.press(&["y"]);
    line(&tmux, &["waiting", "echo no > c"]).await;
    tmux.press(&["a"]);
    line(&tmux, &["Allow bash echo no"]).await;
    tmux.press(&["n"]);
    tmux.enter("not that file");
    line(&tmux, &["waiting", "Which colour?"]).await;
    tmux.press(&["a"]);
    line(&tmux, &["your own words"]).await;
    tmux.press(&["Down", "Enter"]);
    line(&tmux, &["waiting", "echo d > d"]).await;
    tmux.press(&["a"]);
    line(&tmux, &["Allow bash echo d"]).await;
    world.tasks(&["answer", "asks", "allow"]).await;
    line(&tmux, &["no longer waits"]).await;
    line(&tmux, &["❯", "asks", "done"]).await;
    assert!(has_sent(&world, "not that file") && has_sent(&world, "answer: teal"));

    tmux.press(&["L", "y"]);
    line(&tmux, &["2 landed"]).await;
    assert!(["a", "b", "d"].iter().all(|name| world.file(name).is_some()) && world.file("c").is_none());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_board_replaces_a_dead_worker_and_sends_cancels_and_resumes() {
    let world = World::new().await;
    world.add_task("t", &[], [bash(&world.held("one")), bash(&world.held("two"))]).await;
    let tmux = open(&world, 80, 24, "sprag task").await;
    world.until_held("one").await;
    line(&tmux, &["❯", "running"]).await;
    world.kill_processes("task work").await;
    world.release("one");
    world.until_held("two").await;
    assert_eq!(world.until_held("one").await.lines().count(), 1);
    tmux.press(&["x", "y"]);
    line(&tmux, &["❯", "cancelled"]).await;

    world.model.refuse(401, "bad key", |_| true);
    tmux.press(&["s"]);
    tmux.enter(&world.model.script([write("more", "more")]));
    line(&tmux, &["❯", "failed"]).await;
    world.model.refuse(401, "bad key", |_| false);
    tmux.press(&["r"]);
    line(&tmux, &["❯", "done"]).await;
    assert_eq!(world.result_of("t", "more"), "more");
}

#[tokio::test]
async fn a_thousand_tasks_fit_any_window_and_an_idle_board_writes_nothing() {
    let world = World::new().await;
    world.add_task("asks", &[], [question("Which colour?")]).await;
    let tasks: String =
        (1..1000).map(|at| format!("{}\n", json!({"id": format!("t{at}"), "prompt": "語".repeat(60)}))).collect();
    world.put("../tasks.jsonl", tasks);
    world.tasks(&["add", "--after", "asks", "--file", "../tasks.jsonl"]).await;
    world.task_exits(3, &["wait"]).await;
    let tmux = open(&world, 160, 40, "sprag task").await;
    line(&tmux, &["1 needs you", "999 queued"]).await;
    tmux.press(&["End"]);
    line(&tmux, &["1000 of 1000"]).await;
    for (width, height, key, selected) in [(20, "3", "Up", "t998"), (2, "1", "Up", "❯"), (80, "24", "Home", "asks")] {
        tmux.run(&["resize-window", "-y", height]);
        tmux.resize(width).await;
        tmux.press(&[key]);
        line(&tmux, &["❯", selected]).await;
    }
    let screen = line(&tmux, &["· teal"]).await;
    assert!(screen.starts_with("Tasks in repo") && screen.matches("TASK ").count() == 1, "{screen}");

    // Another session's events make the board list the tasks again, and it finds nothing to redraw.
    tmux.run(&["pipe-pane", &format!("cat > {}/written", world.root.display())]);
    world.play([bash("true")]).await;
    assert_eq!(world.file("../written").unwrap_or_default(), "");
}

#[tokio::test]
async fn the_conversation_steers_and_answers_and_leaving_it_changes_nothing() {
    let world = World::new().await;
    world.add_task("t", &[], [bash(&world.held("one"))]).await;
    world.until_held("one").await;
    let tmux = open(&world, 100, 30, "sprag task").await;
    line(&tmux, &["❯", "running"]).await;
    tmux.press(&["Enter"]);
    line(&tmux, &["task t", "running"]).await;
    tmux.enter(&world.model.script([question("Which colour?"), write("a", "a"), say("Painted it.")]));
    line(&tmux, &["steering: "]).await;
    tmux.press(&["Escape"]);
    line(&tmux, &["❯", "running"]).await;
    world.release("one");
    line(&tmux, &["❯", "waiting"]).await;
    tmux.press(&["Enter"]);
    line(&tmux, &["your own words"]).await;
    tmux.press(&["Escape"]);
    line(&tmux, &["❯", "waiting"]).await;

    tmux.press(&["Enter"]);
    line(&tmux, &["your own words"]).await;
    tmux.enter("mauve");
    let screen = line(&tmux, &["task t", "done"]).await + &line(&tmux, &["Painted it."]).await;
    assert!(!screen.contains("cut off") && has_sent(&world, "answer: mauve"), "{screen}");
    assert_eq!(world.result_of("t", "a"), "a");
}

#[tokio::test]
async fn no_way_of_leaving_a_tasks_session_stops_it() {
    let world = World::new().await;
    world.finish_task("t", &[], "echo a > a").await;
    let command = format!("sprag -s {}", world.task_details("t").await["session_id"].as_str().unwrap());
    let tmux = open(&world, 100, 30, &command).await;
    line(&tmux, &["task t", "done"]).await;
    tmux.enter(&world.model.script([bash(&world.held("one")), write("b", "b"), bash(&world.held("two"))]));
    world.until_held("one").await;
    for keys in [&["C-d"][..], &["C-c", "C-c"], &["Escape"], &[]] {
        line(&tmux, &["task t", "running"]).await;
        if keys.is_empty() {
            tmux.signal(rustix::process::Signal::TERM)
        } else {
            tmux.press(keys)
        }
        tmux.back_in_shell().await;
        assert_eq!(world.task_states().await, "t running", "{keys:?}");
        tmux.enter(&command);
    }
    world.release("one");
    world.until_held("two").await;
    assert!(!line(&tmux, &["write b"]).await.contains("was ended here"));
    tmux.enter("/cancel");
    line(&tmux, &["task t", "cancelled"]).await;
}

#[tokio::test]
async fn watching_a_task_that_was_parked_tells_of_no_crash() {
    let world = World::new().await;
    world.add_task("t", &[], [question("Which colour?"), bash(&world.held("one")), write("a", "a")]).await;
    world.task_exits(3, &["wait"]).await;
    world.tasks(&["answer", "t", "teal"]).await;
    let tmux = open(&world, 100, 40, "sprag task watch t").await;
    tmux.see("one.released").await;
    world.release("one");
    let screen = tmux.see("t: done").await.to_lowercase();
    assert!(
        !["crash", "recover", "resum", "cut off", "interrupt"].iter().any(|word| screen.contains(word)),
        "{screen}"
    );
}

#[tokio::test]
async fn a_conversation_hands_a_job_over_with_its_model_and_agent() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["other"] = json!({});
    world.model.on("look around", [write("a", "a")]);
    world.put("draft", "not committed");
    let tmux = Tmux::chat(&world, 100, 30).await;
    tmux.enter("/model local/other");
    tmux.enter("/plan");
    tmux.enter("/task look around");
    tmux.see("Handed over as the task look-around").await;
    tmux.see("uncommitted changes were left out").await;
    tmux.press(&["C-d"]);
    tmux.back_in_shell().await;
    until("it is done", async || (world.task_states().await == "look-around done").then_some(())).await;
    assert_eq!(world.model.requests()[0]["model"], "other");
    assert_eq!(world.tasks(&["diff", "look-around"]).await, "", "it only plans");
}

#[tokio::test]
async fn a_conversation_opens_after_the_work_tree_that_its_task_was_added_in_has_gone() {
    let world = World::new().await;
    world.git(&["worktree", "add", "-q", "--detach", "../linked"]);
    world.add_task("orphan", &["--dir", "../linked", "--from", "main"], [write("a", "x"), say("All set.")]).await;
    world.tasks(&["wait"]).await;
    world.git(&["worktree", "remove", "../linked"]);
    let tmux = open(&world, 100, 24, "sprag task").await;
    line(&tmux, &["❯", "orphan", "done"]).await;
    tmux.press(&["Enter"]);
    tmux.see("Opened ses_").await;
}
