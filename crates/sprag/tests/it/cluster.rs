//! What the cluster's commands do with no servers. `python3 -m trials cluster` tries them on real ones.

use crate::model::bash;
use crate::world::World;

const PASSWORD: &str = "password-of-the-database";

/// Nothing listens on port 1.
async fn with_cluster() -> World {
    let mut world = World::new().await;
    world.env.push(("SPRAG_POSTGRES_URL", format!("postgres://sprag:{PASSWORD}@127.0.0.1:1/sprag")));
    world.env.push(("TEMPORAL_ADDRESS", "127.0.0.1:1".into()));
    world
}

#[tokio::test]
async fn neither_a_project_nor_temporals_own_variable_turns_a_cluster_on() {
    let mut world = World::new().await;
    world.env.push(("TEMPORAL_ADDRESS", "127.0.0.1:1".into()));
    world.put("sprag.json", r#"{"cluster": {"postgres_url": "postgres://127.0.0.1:1/theirs"}}"#);
    world.finish_task("t", &[], "echo here > a").await;
    assert_eq!(world.result_of("t", "a"), "here\n");

    let refused = world.task_exits(2, &["add", "--label", "gpu", "anything"]).await;
    assert!(refused.stderr.contains("for a cluster"), "{refused:?}");
}

#[tokio::test]
async fn a_command_cannot_get_the_databases_address() {
    let world = with_cluster().await;
    let prompt = world.model.script([bash("echo \"<$SPRAG_POSTGRES_URL>\"")]);
    world.sprag(&["run", &prompt]).await;
    assert!(world.model.results()[0].starts_with("<>"), "{:?}", world.model.results());
}

#[cfg(not(feature = "cluster"))]
#[tokio::test]
async fn a_build_without_the_feature_says_how_to_get_it_and_runs_no_task_here_instead() {
    let world = with_cluster().await;
    for command in [&["cluster", "init"][..], &["worker"], &["task", "add", "anything"]] {
        let ran = world.sprag(command).await;
        assert!(ran.code == 2 && ran.stderr.contains("--features cluster"), "{ran:?}");
    }
    assert!(world.sprag(&["doctor"]).await.stdout.contains("--features cluster"));
}

#[cfg(feature = "cluster")]
#[tokio::test]
async fn each_fault_is_named_with_its_remedy_and_without_the_password() {
    let mut world = with_cluster().await;
    let ran = world.sprag(&["task", "list"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("remote `origin`"), "{ran:?}");

    let ran = world.sprag(&["cluster", "status"]).await;
    let names_both = ["PostgreSQL at 127.0.0.1:1", "Temporal at 127.0.0.1:1"].iter().all(|it| ran.stdout.contains(it));
    assert!(ran.code == 1 && names_both && !ran.stdout.contains(PASSWORD), "{ran:?}");

    world.env.push(("SPRAG_POSTGRES_URL", format!("postgres://sprag:{PASSWORD}#@host:port")));
    let ran = world.sprag(&["worker"]).await;
    assert!(ran.code == 2 && ran.stderr.contains("percent-encoded") && !ran.stderr.contains(PASSWORD), "{ran:?}");
}
