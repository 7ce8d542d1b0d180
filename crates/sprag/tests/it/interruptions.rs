//! A job that is interrupted and sent again, perhaps without its spool or its files.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::agents::task;
use crate::model::{Fault, Step, bash, call, edit, say, write};
use crate::world::{Ran, World, finish, signal, until};

const ENDLESS: &str = "echo x >> .git/count; echo so-far; echo $$ > .git/pid; exec sleep 300";

/// Sends `how` once the endless command runs.
async fn interrupt(world: &World, args: &[&str], how: Signal) -> Ran {
    let job = world.command(args).spawn().unwrap();
    world.wait_for_file(".git/pid").await;
    signal(&job, how);
    finish(job).await
}

fn lose(world: &World, folder: &str) {
    std::fs::remove_dir_all(world.root.join("home/.local/share/sprag").join(folder)).unwrap();
}

#[tokio::test]
async fn sigterm_and_sighup_end_the_processes_and_the_same_id_goes_on() {
    // Under nohup, children would inherit an ignored SIGHUP. One that is caught here has its default effect there.
    let _caught = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).unwrap();
    for (how, flag) in [(Signal::TERM, "--format=json"), (Signal::HUP, "--format=text"), (Signal::TERM, "--via=sprag")]
    {
        let world = World::new().await;
        let prompt = world.model.script([bash("sleep 300 & echo $! > .git/child"), bash(ENDLESS)]);
        let args = ["run", flag, "--message-id", "job", &prompt];
        let stopped = interrupt(&world, &args, how).await;
        assert_eq!(stopped.code, 130, "{stopped:?}");
        if flag == "--format=json" {
            let result: Value = serde_json::from_str(stopped.stdout.lines().last().unwrap()).unwrap();
            assert_eq!(result["ending"], json!({"kind": "interrupted"}));
        }
        world.wait_for_death(".git/pid").await;
        world.wait_for_death(".git/child").await;
        let again = world.sprag(&args).await;
        assert_eq!((again.code, &*world.file(".git/count").unwrap()), (0, "x\n"), "{again:?}");
        let told = &world.model.results()[1];
        assert!(told.starts_with("so-far\n[Stopped before it finished, because Sprag was interrupted"), "{told}");
    }
}

#[tokio::test]
async fn a_subagent_and_a_check_go_on_after_sigterm_but_nothing_does_after_ctrl_c() {
    let world = World::new().await;
    let prompt = world.model.script([task(&world, "general", [bash(ENDLESS), say("inner")])]);
    interrupt(&world, &["run", &prompt], Signal::TERM).await;
    world.wait_for_death(".git/pid").await;
    assert_eq!(world.sprag(&["session", "resume"]).await.stdout, "end\n");
    assert!(world.model.results()[0].starts_with("inner") && world.file(".git/count").unwrap() == "x\n");

    let world = World::new().await;
    let check = format!("[ -e .git/pid ] || {{ {ENDLESS}; }}");
    let args = ["run", "--message-id=job", "--max-corrections=0", "--verify", &check, "go"];
    interrupt(&world, &args, Signal::TERM).await;
    assert_eq!(world.sprag(&args).await.code, 0);

    let world = World::new().await;
    let args = ["run", "--message-id=job", &world.model.script([bash(ENDLESS)])];
    interrupt(&world, &args, Signal::INT).await;
    assert_eq!((world.sprag(&args).await.code, world.model.requests().len()), (130, 1));
}

#[tokio::test]
async fn under_nohup_a_hangup_changes_nothing() {
    let world = World::new().await;
    let prompt = world.model.script([bash("echo x > ready; until [ -e go ]; do sleep 0.02; done")]);
    let job = world.command_after("trap '' HUP", &["run", &prompt]).spawn().unwrap();
    world.wait_for_file("ready").await;
    signal(&job, Signal::HUP);
    world.put("go", "");
    assert_eq!(finish(job).await.stdout, "end\n");
}

#[tokio::test]
async fn without_the_spool_a_started_command_is_unknown_even_in_a_template() {
    let world = World::new().await;
    let args = ["run", "--message-id=job", &world.model.script([bash(ENDLESS)])];
    interrupt(&world, &args, Signal::TERM).await;
    lose(&world, "spool");
    assert_eq!((world.sprag(&args).await.code, &*world.file(".git/count").unwrap()), (0, "x\n"));
    assert!(world.model.results()[0].contains("outcome is unknown"), "{:?}", world.model.results());

    let mut world = World::new().await;
    world.settings["command"] = json!({"look": {"template": format!("See !`{ENDLESS}`")}});
    let args = ["run", "--message-id=job", "--command=look"];
    assert_eq!(interrupt(&world, &args, Signal::TERM).await.code, 130);
    world.wait_for_death(".git/pid").await;
    lose(&world, "spool");
    assert_eq!((world.sprag(&args).await.code, &*world.file(".git/count").unwrap()), (0, "x\n"));
    assert!(world.model.requests()[0].to_string().contains("was not run again"));
}

#[tokio::test]
async fn a_turn_whose_work_was_stashed_is_held_until_that_is_back() {
    let ways: [fn(&World) -> Vec<Step>; 4] = [
        |_| vec![edit("README.md", "hello", "bye"), bash(ENDLESS)],
        |_| vec![bash("echo bye > README.md"), bash(ENDLESS)],
        |_| vec![bash(&format!("echo bye > README.md; {ENDLESS}"))],
        |world| vec![task(world, "general", [edit("README.md", "hello", "bye"), bash(ENDLESS)])],
    ];
    for (way, steps) in ways.into_iter().enumerate() {
        let world = World::new().await;
        let args = ["run", "--message-id=job", &world.model.script(steps(&world))];
        interrupt(&world, &args, Signal::TERM).await;
        world.git(&["stash"]);
        let asked = world.model.requests().len();
        for _ in 0..2 {
            let ran = world.sprag(&args).await;
            assert!(ran.code == 1 && ran.stderr.contains("changes to README.md are no longer"), "{way}: {ran:?}");
        }
        assert_eq!(world.model.requests().len(), asked);
        world.git(&["stash", "pop"]);
        assert_eq!(world.sprag(&args).await.stdout, "end\n", "{way}");
    }
}

#[tokio::test]
async fn a_later_edit_or_a_commit_is_no_loss_but_a_checkout_over_uncommitted_work_is() {
    for (then, code) in [("edit", 0), ("commit", 0), ("edit and commit", 0), ("checkout", 1), ("lost artifacts", 1)] {
        let mut world = World::new().await;
        world.env.push(("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z".into()));
        world.git(&["commit", "--amend", "--no-edit"]);
        world.env.pop();
        world.put("README.md", "hello\nmine\n");
        let steps = [write("new", "x"), bash("echo theirs >> README.md"), say("done").after(Fault::Hang)];
        let args = ["run", "--message-id=job", &world.model.script(steps)];
        let mut job = world.command(&args).spawn().unwrap();
        until("the last request", async || (world.model.requests().len() == 3).then_some(())).await;
        job.kill().await.unwrap();
        if then.starts_with("edit") {
            world.put("README.md", "rewritten\n");
        }
        match then {
            "commit" | "edit and commit" => world.commit(),
            "checkout" => drop(world.git(&["checkout", "."])),
            "lost artifacts" => {
                lose(&world, "artifacts");
                world.put("README.md", "hello\nmine\n");
            }
            _ => {}
        }
        let ran = world.sprag(&args).await;
        assert_eq!(ran.code, code, "{then}: {ran:?}");
    }
}

#[tokio::test]
async fn an_edit_that_was_half_made_and_whose_contents_are_gone_is_unknown() {
    const FILES: usize = 400;
    let world = World::new().await;
    (0..FILES).for_each(|n| world.put(format!("f{n:03}"), "a\n"));
    let hunks: String = (0..FILES).map(|n| format!("*** Update File: f{n:03}\n@@\n a\n+b\n")).collect();
    let patch = call("apply_patch", json!({"patchText": format!("*** Begin Patch\n{hunks}*** End Patch")}));
    let args = ["run", "--message-id=job", &world.model.script([patch])];
    let mut job = world.command(&args).spawn().unwrap();
    until("the first file", async || (world.file("f000").unwrap() != "a\n").then_some(())).await;
    job.kill().await.unwrap();
    let was_whole = world.file("f399").unwrap() != "a\n";
    lose(&world, "contents");
    assert_eq!(world.sprag(&args).await.code, 0);
    let told = &world.model.results()[0];
    assert!(told.contains(if was_whole { "changed f000" } else { "outcome is unknown" }), "{told}");
    assert_eq!(world.file("f000").unwrap(), "a\nb\n");
}
