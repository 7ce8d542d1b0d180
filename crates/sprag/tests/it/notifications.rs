//! Notification hooks: told once, of what waits or has ended, and of how to answer.

use serde_json::json;

use crate::gated::{Gated, testing};
use crate::hooked::LISTEN;
use crate::model::{Fault, bash, say};
use crate::tmux::Tmux;
use crate::world::World;

async fn asking_world() -> World {
    let mut world = World::new().await;
    world.hook("Notification", "", LISTEN);
    world.settings["permission"] = json!({"bash": "ask"});
    world
}

#[tokio::test]
async fn a_request_that_waits_is_told_of_once_across_a_restart_and_one_that_is_answered_at_once_is_not() {
    let world = asking_world().await;
    assert_eq!(world.sprag(&["run", "--auto", &world.model.script([bash("true")])]).await.code, 0);
    let client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([bash("touch first"), bash("touch second")])).await;
    let first = world.until_told(1).await.remove(0);
    assert_eq!(
        [&first["notification_type"], &first["message"]],
        ["permission_prompt", "Sprag asks for bash touch first"]
    );
    assert_eq!(first["command"], session.replace("/sessions/", "sprag -s "));

    let client = world.restart(client).await;
    let respond = format!("/permissions/{}/respond", first["request_id"].as_str().unwrap());
    client.post(&respond, json!({"decision": "allow_once"})).await;
    world.until_told(2).await;
    assert_eq!(world.told_of("message")[1..], ["Sprag asks for bash touch second"]);
}

#[tokio::test]
async fn a_task_tells_that_it_waits_is_done_has_landed_or_has_failed() {
    let world = asking_world().await;
    world.add_task("t", &[], [bash("touch a")]).await;
    let waiting = world.until_told(1).await.remove(0);
    assert_eq!(waiting["message"], "Task t waits for you: it asks for bash touch a");
    assert_eq!(waiting["command"], "sprag task answer t allow|always|deny");
    assert_eq!((&waiting["task_id"], &waiting["cwd"]), (&json!("t"), &json!(world.repo)));
    world.tasks(&["answer", "t", "allow"]).await;
    world.until_told(2).await;
    world.tasks(&["land", "t"]).await;
    world.until_told(3).await;
    world.add_task("bad", &[], [say("never").after(Fault::Status(401, 0))]).await;
    world.until_told(4).await;
    world.task_states().await;
    assert_eq!(world.told_of("notification_type"), ["task_waiting", "task_done", "task_landed", "task_failed"]);
}

#[tokio::test]
async fn a_gate_run_tells_that_it_waits_and_that_it_has_passed_even_if_its_worker_is_killed_meanwhile() {
    let mut gate = testing("false");
    gate["auto_fix"] = json!({"test": 0});
    let mut gated = Gated::new(gate).await;
    gated.world.hook("Notification", "", &format!(r#"{LISTEN}; until [ -e "$ROOT/go" ]; do sleep 0.02; done"#));
    gated.change("a", "new\n");
    gated.push().await;
    let waiting = gated.until_told(1).await.remove(0);
    gated.kill_worker(1).await;
    gated.put("../go", "");
    gated.reach("waiting").await;
    assert_eq!(
        (&waiting["run"], &waiting["branch"], &waiting["cwd"]),
        (&json!(1), &json!("topic"), &json!(gated.repo))
    );
    let command = waiting["command"].as_str().unwrap().replace("approve|fix|skip|retry|abort", "approve");
    gated.gate(&Vec::from_iter(command.split(' ').skip(2))).await;
    gated.reach("passed").await;
    assert_eq!(gated.told_of("notification_type"), ["gate_waiting", "gate_passed"]);
}

#[tokio::test]
async fn a_chat_that_is_left_alone_tells_of_a_failure_and_of_an_answer() {
    let mut world = World::new().await;
    world.hook("Notification", "idle_prompt", LISTEN);
    world.env.push(("SPRAG_IDLE_NOTIFICATION_MS", "1500".into()));
    world.model.on("stumble", [say("never").after(Fault::Status(401, 0))]);
    world.model.on("recover", [say("Recovered.")]);
    let tmux = Tmux::chat(&world, 100, 30).await;
    tmux.enter("stumble");
    let failure = world.until_told(1).await.remove(0);
    assert!(failure["message"].as_str().unwrap().starts_with("Sprag has stopped: "), "{failure}");
    tmux.enter("recover");
    world.until_told(2).await;
    assert_eq!(world.told_of("message")[1..], ["Sprag waits for your next message"]);
}
