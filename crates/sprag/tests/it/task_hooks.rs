//! The repository's hooks, on a task's commits.

use std::os::unix::fs::PermissionsExt;

use crate::model::{bash, say};
use crate::world::World;

fn install(world: &World, path: &str, script: &str) {
    world.put(path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(world.repo.join(path), PermissionsExt::from_mode(0o755)).unwrap();
}

fn subjects(world: &World, id: &str) -> String {
    world.git(&["log", "--format=%s", &format!("main..task/{id}")])
}

#[tokio::test]
async fn what_hooks_rewrite_is_taken_over_in_every_commit_and_a_conventional_message_needs_no_correction() {
    let world = World::new().await;
    let format = "for f in $(git diff --cached --name-only); do tr a-z A-Z < $f > tmp; mv tmp $f; git add $f; done";
    install(&world, ".git/hooks/pre-commit", format);
    install(&world, ".git/hooks/prepare-commit-msg", r#"printf "\nPrepared: yes\n" >> "$1""#);
    install(&world, ".git/hooks/commit-msg", r#"head -1 "$1" | grep -Eq '^(feat|fix|chore): '"#);
    let work = "echo one > a; git add a; git commit -qm 'Add a'; echo two > b";
    world.finish_task("t", &["--max-corrections", "0"], work).await;
    assert_eq!(subjects(&world, "t"), "chore: [task 0]\nfeat: add a\n");
    assert_eq!(world.git(&["show", "task/t~:a", "task/t:b"]), "ONE\nTWO\n");
    assert_eq!(world.git(&["log", "--format=%B", "main..task/t"]).matches("Prepared: yes").count(), 2);
    assert_eq!(std::fs::read_to_string(world.task_path("t").await.join("a")).unwrap(), "ONE\n");
    world.tasks(&["land", "t"]).await;
    world.tasks(&["remove", "t"]).await;
}

#[tokio::test]
async fn a_refusal_goes_back_to_the_session_and_leaves_no_trace_in_the_history() {
    let world = World::new().await;
    world.git(&["config", "core.hooksPath", "../hooks"]);
    install(&world, "../hooks/pre-commit", "! git diff --cached | grep '^+DEBUG'");
    install(&world, "../hooks/commit-msg", r#"grep -q '^JIRA-' "$1" || { echo name a ticket; exit 1; }"#);
    world.model.on("+DEBUG", [bash("echo clean > f")]);
    world.model.on("name a ticket", [say("```\nJIRA-7 write f\n```")]);
    world.finish_task("t", &["--verify", "test -f f"], "echo DEBUG > f; git add f; git commit -qm JIRA-1").await;
    assert_eq!((subjects(&world, "t"), world.result_of("t", "f")), ("JIRA-7 write f\n".into(), "clean\n".into()));
}

#[tokio::test]
async fn a_refusal_that_stays_fails_the_task_and_keeps_its_work() {
    let world = World::new().await;
    install(&world, ".git/hooks/pre-commit", "echo never; exit 1");
    world.model.on("pre-commit hook refuses", [say("I see nothing wrong.")]);
    world.add_task("t", &[], [bash("echo x > f")]).await;
    world.task_exits(1, &["wait"]).await;
    assert!(world.task_details("t").await["error"].as_str().unwrap().contains("never"));
    install(&world, ".git/hooks/pre-commit", "true");
    world.tasks(&["resume", "t"]).await;
    world.tasks(&["wait"]).await;
    assert_eq!(world.result_of("t", "f"), "x\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hook_runs_once_though_its_worker_is_killed() {
    let world = World::new().await;
    install(&world, ".git/hooks/pre-commit", &world.held("hook"));
    world.add_task("t", &[], [bash("echo x > f")]).await;
    world.until_held("hook").await;
    world.kill_processes("task work").await;
    world.release("hook");
    world.tasks(&["wait"]).await;
    assert_eq!((world.file("../hook.started").unwrap().lines().count(), world.result_of("t", "f")), (1, "x\n".into()));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_resolved_conflict_stays_so_though_the_worker_is_killed_as_it_commits() {
    let world = World::new().await;
    for id in ["a", "b"] {
        world.finish_task(id, &["--max-corrections", "1"], &format!("echo {id} > README.md")).await;
    }
    world.tasks(&["land", "a"]).await;
    install(&world, ".git/hooks/pre-commit", &world.held("hook"));
    world.model.on("the two conflict in", [bash("echo ab > README.md")]);
    let kill = async {
        world.until_held("hook").await;
        world.kill_processes("task work").await;
        world.release("hook");
    };
    tokio::join!(world.tasks(&["land", "b"]), kill);
    assert_eq!(world.file("README.md").unwrap(), "ab\n");
}
