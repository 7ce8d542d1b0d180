//! Engines and supervisors that die.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use sprag_shell::{End, Shell};

use crate::world::{World, until};

const ENGINE_FLAG: &str = "--be-an-engine";
const HELD: &str = "echo x >>count; echo before; until [ -e go ]; do sleep 0.01; done; echo after; exit 7";

pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    trials![async:
        the_next_engine_joins_a_command_that_outlived_its_own,
        a_command_runs_once_whenever_its_engine_is_killed,
        engines_that_race_share_one_run,
        the_next_engine_can_cancel,
        a_timeout_holds_without_an_engine,
        a_killed_supervisor_means_unknown_and_no_second_run,
        a_supervisor_serves_a_session_until_it_is_forgotten_or_keeps_a_child,
        a_record_that_is_gone_empty_or_a_copy_means_unknown,
        a_spare_supervisor_that_has_died_is_replaced,
        a_supervisor_that_dies_before_its_claim_is_replaced,
    ]
}

/// Runs one script in a process of its own, for a test to kill.
pub(crate) fn be_an_engine_if_asked() {
    if let [_, flag, root, script] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == ENGINE_FLAG
    {
        World::play_in(root.as_ref(), async |world| drop(world.run(script).await));
        std::process::exit(0);
    }
}

/// Like an engine started by `make`, it has a spare copy of its output pipe that does not close on exec.
fn engine(world: &World, script: &str) -> Child {
    let mut command = Command::new("sh");
    command.args(["-c", r#"exec "$@" 7>&1"#, "sh"]).arg(std::env::current_exe().unwrap());
    command.arg(ENGINE_FLAG).arg(&world.root).arg(script).stdout(Stdio::piped()).spawn().unwrap()
}

/// Returns only once nobody holds the engine's output pipe.
fn kill(mut engine: Child) {
    engine.kill().unwrap();
    engine.wait_with_output().unwrap();
}

async fn the_next_engine_joins_a_command_that_outlived_its_own(world: &World) {
    let first = engine(world, HELD);
    world.line_in("count").await;
    kill(first);
    world.shell.forget(&world.session);
    let report = world.shell.run(world.command(HELD), &mut |_| world.touch("go"), &world.cancel).await.unwrap();
    assert_eq!((report.end, report.output.as_str()), (End::Exited(7), "before\nafter\n"));
    assert_eq!(world.run(HELD).await, report);
    assert_eq!(world.read("count"), "x\n");
}

async fn a_command_runs_once_whenever_its_engine_is_killed(world: &World) {
    for round in 0..40 {
        let script = format!("echo x >>count{round}");
        let first = engine(world, &script);
        std::thread::sleep(Duration::from_micros(round * 300));
        kill(first);
        assert_eq!(world.run(&script).await.end, End::Exited(0));
        assert_eq!(world.read(&format!("count{round}")), "x\n");
    }
}

async fn engines_that_race_share_one_run(world: &World) {
    let script = "echo x >>count; echo $$";
    let others = [engine(world, script), engine(world, script)];
    let (one, another) = tokio::join!(world.run(script), world.run(script));
    assert!(others.into_iter().all(|mut other| other.wait().unwrap().success()));
    assert_eq!((one, world.read("count").as_str()), (another, "x\n"));
}

async fn the_next_engine_can_cancel(world: &World) {
    world.leave_running(world.command(HELD), "count").await;
    world.cancel.cancel();
    let next = Shell::new(world.root.join("spool"), "/never/launched".into());
    assert_eq!(next.run(world.command(HELD), &mut |_| {}, &world.cancel).await.unwrap().end, End::Cancelled);
}

async fn a_timeout_holds_without_an_engine(world: &World) {
    let mut command = world.command("echo $$ >pid; sleep 300");
    command.timeout = Duration::from_secs(2);
    world.leave_running(command.clone(), "pid").await;
    until(|| !world.any_exists("pid")).await;
    assert_eq!(world.try_run(command).await.unwrap().end, End::TimedOut);
}

async fn a_killed_supervisor_means_unknown_and_no_second_run(world: &World) {
    let script = "echo x >>count; sleep 30 & echo $! >stray; echo so-far
                  until [ -e go ]; do sleep 0.01; done; kill -KILL $PPID";
    let command = world.reserved(world.command(script)).await;
    let report = world.shell.run(command, &mut |_| world.touch("go"), &world.cancel).await.unwrap();
    assert_eq!((report.end, report.output.as_str()), (End::Unknown, "so-far\n"));
    assert_eq!(world.run(script).await, report);
    assert_eq!(world.read("count"), "x\n");
    if cfg!(target_os = "linux") {
        // A container's first process may never reap it.
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", world.read("stray").trim())).unwrap_or_default();
        assert!(!stat.contains(") S "), "{stat}");
    }
}

async fn a_supervisor_serves_a_session_until_it_is_forgotten_or_keeps_a_child(world: &World) {
    let first = world.run("echo $PPID").await.output;
    assert_eq!(world.run("echo $PPID; sleep 300 >/dev/null 2>&1 &").await.output, first);
    let second = world.run("echo $PPID | tee spare").await.output;
    assert_ne!(second, first);
    world.shell.forget(&world.session);
    until(|| !world.any_exists("spare")).await;
}

async fn a_spare_supervisor_that_has_died_is_replaced(world: &World) {
    let spare = world.run("echo $PPID | tee spare").await.output;
    assert!(Command::new("sh").args(["-c", &format!("kill -KILL {spare}")]).status().unwrap().success());
    until(|| !world.any_exists("spare")).await;
    assert_eq!(world.run("echo x >>count").await.end, End::Exited(0));
    assert_eq!(world.read("count"), "x\n");
}

async fn a_supervisor_that_dies_before_its_claim_is_replaced(world: &World) {
    let (program, real) = (world.root.join("dies-once"), std::env::current_exe().unwrap());
    let script = format!("#!/bin/sh\n[ -e \"$0.died\" ] && exec {real:?} \"$@\"\n: >\"$0.died\"; kill -KILL $$\n");
    // Written by a child, because a file that a forking thread holds open cannot be run.
    assert!(
        Command::new("sh")
            .args(["-c", r#"printf %s "$1" >"$0""#])
            .arg(&program)
            .arg(script)
            .status()
            .unwrap()
            .success()
    );
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let world = World { shell: Shell::new(world.root.join("spool"), program), ..World::at(&world.root) };
    assert_eq!(world.run("echo x >>count").await.end, End::Exited(0));
    assert_eq!((world.read("count"), world.read("dies-once.died")), ("x\n".into(), String::new()));
}

async fn a_record_that_is_gone_empty_or_a_copy_means_unknown(world: &World) {
    for loss in ["gone", "empty", "copy"] {
        world.shell.forget(&world.session);
        let command = world.reserved(world.command(&format!("echo x >>{loss}"))).await;
        let (record, backup) = (world.spooled().remove(0), world.root.join("backup"));
        std::fs::copy(&record, &backup).unwrap();
        let run = async || world.shell.run(command.clone(), &mut |_| {}, &world.cancel).await.unwrap().end;
        assert_eq!(run().await, End::Exited(0));
        match loss {
            "gone" => std::fs::remove_file(&record),
            "empty" => std::fs::write(&record, ""),
            _ => std::fs::rename(&backup, &record),
        }
        .unwrap();
        assert_eq!((run().await, world.read(loss)), (End::Unknown, "x\n".into()), "{loss}");
    }
}
