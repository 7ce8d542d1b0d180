//! Cancelling, timeouts and background children.

use std::time::Duration;

use sprag_shell::End;

use crate::world::{World, until};

/// Children that are hard to end. Their ids go to `pids`, and then a line goes to `ready`.
const STUBBORN: &str = if cfg!(target_os = "linux") {
    "setsid sleep 300 & echo $! >>pids; (env -i setsid sleep 300 & echo $! >>pids)
     trap '' TERM; sleep 300 & echo $! >>pids; echo >ready"
} else {
    "(sleep 300 & echo $! >>pids); trap '' TERM; sleep 300 & echo $! >>pids; echo >ready"
};

pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    trials![async:
        cancel_ends_the_whole_tree,
        cancel_lets_a_command_clean_up,
        a_call_cancelled_beforehand_never_starts,
        a_timeout_ends_a_flood,
        background_children_outlive_the_call_until_a_later_engine_ends_them,
        a_background_child_may_go_on_printing_and_cleans_up_after_itself,
        shutdown_ends_background_children_and_spares_running_commands,
    ]
}

async fn cancel_when_ready(world: &World, script: &str) -> sprag_shell::CommandResult {
    let cancel = async {
        world.line_in("ready").await;
        world.cancel.cancel();
    };
    tokio::join!(world.run(script), cancel).0
}

async fn cancel_ends_the_whole_tree(world: &World) {
    let report = cancel_when_ready(world, &format!("echo $$ >pids; {STUBBORN}; sleep 300")).await;
    assert_eq!(report.end, End::Cancelled);
    assert!(!world.any_exists("pids"));
}

async fn cancel_lets_a_command_clean_up(world: &World) {
    let report = cancel_when_ready(world, "trap 'echo tidied; exit' TERM; echo >ready; kill -STOP $$; sleep 300").await;
    assert!(report.end == End::Cancelled && report.output.contains("tidied"), "{report:?}");
}

async fn a_call_cancelled_beforehand_never_starts(world: &World) {
    world.cancel.cancel();
    assert_eq!(world.run("echo x >count").await.end, End::NotStarted);
    assert_eq!(World::at(&world.root).run("echo x >count").await.end, End::NotStarted);
    assert_eq!(world.read("count"), "");
}

async fn a_timeout_ends_a_flood(world: &World) {
    let mut command = world.command("yes");
    command.timeout = Duration::from_millis(300);
    assert_eq!(world.try_run(command).await.unwrap().end, End::TimedOut);
    assert!(world.spooled().iter().filter_map(|path| path.metadata().ok()).all(|file| file.len() < 10 << 20));
}

async fn background_children_outlive_the_call_until_a_later_engine_ends_them(world: &World) {
    let report = world.run(&format!("{STUBBORN}; echo ok")).await;
    assert_eq!((report.end, report.output.as_str()), (End::Exited(0), "ok\n"));
    world.shell.forget(&world.session);
    assert!(world.any_exists("pids"));
    World::at(&world.root).shell.end_processes(std::slice::from_ref(&world.session)).await;
    assert!(!world.any_exists("pids") && world.spooled().is_empty());
}

async fn a_background_child_may_go_on_printing_and_cleans_up_after_itself(world: &World) {
    world.run("(until [ -e go ]; do echo waiting; sleep 0.01; done; seq 100000 && echo >printed) &").await;
    world.shell.forget(&world.session);
    world.touch("go");
    world.line_in("printed").await;
    until(|| world.spooled().is_empty()).await;
}

async fn shutdown_ends_background_children_and_spares_running_commands(world: &World) {
    world.run("sleep 300 & echo $! >background").await;
    world.leave_running(world.command("echo $$ >running; sleep 300"), "running").await;
    world.shell.shutdown().await;
    assert!(!world.any_exists("background") && world.any_exists("running"));
}
