//! The sandbox, as the model meets it.

use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;

use crate::model::{bash, call};
use crate::world::World;

/// A file that no command may write by default. `None` where this machine has no such place, or no sandbox.
pub(crate) async fn out_of_bounds(world: &World) -> Option<(TempDir, PathBuf)> {
    let roots = [env!("CARGO_TARGET_TMPDIR").to_owned(), std::env::var("HOME").ok()?];
    let root = roots.iter().find(|root| !["/tmp", "/var/tmp", "/private"].iter().any(|tmp| root.starts_with(tmp)))?;
    let folder = tempfile::tempdir_in(root).ok()?;
    let file = folder.path().canonicalize().ok()?.join("file");
    (!world.sprag(&["run", "hello"]).await.stderr.contains("without the sandbox")).then_some((folder, file))
}

#[tokio::test]
async fn a_blocked_write_says_how_to_ask_and_asking_opens_the_way() {
    let world = World::new().await;
    let Some((_folder, file)) = out_of_bounds(&world).await else { return };
    let command = format!("touch inside && touch {}", file.display());
    let asking = call("bash", json!({"command": command, "writable": [file.parent()]}));
    let results = world.play([bash(&command), asking.clone()]).await;
    assert!(results[0].contains("`writable`") && world.file("inside").is_some() && !file.exists(), "{results:?}");
    world.sprag(&["run", "--auto", &world.model.script([asking])]).await;
    assert!(file.exists());
}

#[tokio::test]
async fn a_rule_for_a_folder_opens_it() {
    let mut world = World::new().await;
    let Some((_folder, file)) = out_of_bounds(&world).await else { return };
    world.settings["permission"] =
        json!({"external_directory": {format!("{}/*", file.parent().unwrap().display()): "allow"}});
    world.play([bash(&format!("touch {}", file.display()))]).await;
    assert!(file.exists());
}

#[tokio::test]
async fn the_network_can_be_cut_even_where_everything_is_allowed() {
    let mut world = World::new().await;
    let port = world.model.url.trim_end_matches("/v1").rsplit(':').next().unwrap().to_owned();
    world.settings["permission"] = json!("allow");
    for network in [true, false] {
        world.settings["sandbox"] = json!({"network": network});
        let results = world.play([bash(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}"))]).await;
        assert_eq!(results[0] == "[Exit code 0]", network, "{results:?}");
    }
}
