//! `sprag doctor`

use serde_json::{Value, json};

use crate::model::{Fault, say};
use crate::world::{API_KEY, World};

const DATABASE: &str = "../home/.local/share/sprag/sprag.db";

/// The exit code, and each finding as `AREA STATUS MESSAGE REMEDY`.
async fn examine(world: &World, flags: &[&str]) -> (i32, Vec<String>) {
    let ran = world.sprag(&[&["doctor", "--format", "json"], flags].concat()).await;
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert!(report["ok"] == (ran.code == 0) && !ran.stdout.contains(API_KEY), "{ran:?}");
    let line = |check: &Value| {
        ["area", "status", "message", "remedy"].map(|key| check[key].as_str().unwrap_or_default()).join(" ")
    };
    (ran.code, report["checks"].as_array().unwrap().iter().map(line).collect())
}

#[track_caller]
fn assert_finds(findings: &[String], start: &str, part: &str) {
    let is_found = findings.iter().any(|finding| finding.starts_with(start) && finding.contains(part));
    assert!(is_found, "no {start:?} with {part:?} in {findings:#?}");
}

#[tokio::test]
async fn the_model_is_called_only_on_request() {
    let world = World::new().await;
    world.model.on("Say OK", [say("OK").after(Fault::Status(401, 0))]);
    let (code, findings) = examine(&world, &[]).await;
    assert_eq!((code, world.model.requests().len()), (0, 0), "{findings:#?}");
    assert_finds(&findings, "settings ok", "OPENCODE_CONFIG_CONTENT");
    assert_finds(&findings, "keys ok", "provider.local.options.apiKey");
    assert_finds(&findings, "git ok", "version");

    let (code, findings) = examine(&world, &["--online"]).await;
    assert_eq!((code, world.model.requests().len()), (1, 1));
    assert_finds(&findings, "model broken", "sprag auth login local");
    let ran = world.sprag(&["doctor", "--online"]).await;
    assert!(ran.code == 0 && ran.stdout.contains("local/m answered") && !ran.stdout.contains('\x1b'), "{ran:?}");
}

#[tokio::test]
async fn what_only_limits_sprag_is_a_warning() {
    let mut world = World::new().await;
    let program = |name: &str| json!({"command": [name], "extensions": [".zig"]});
    let settings = json!({
        "modle": "x/y",
        "small_model": "openai/gpt-5.5",
        "lsp": {"zls": program("zls"), "present": program("/bin/sh")},
        "formatter": {"zig": program("zig"), "shell": program("/bin/sh")},
    });
    world.put("sprag.json", settings.to_string());
    world.put(".sprag/agents/open.md", "---\ncolor: teal\n---");
    world.trust().await;
    world.env.push(("PATH", world.root.display().to_string()));
    let (code, findings) = examine(&world, &[]).await;
    assert_eq!(code, 0, "{findings:#?}");
    for (start, part) in [
        ("settings warning", "did you mean \"model\""),
        ("agents warning", "open.md:2"),
        ("model warning", "OPENAI_API_KEY"),
        ("git warning", "Install git"),
        ("lsp ok", "present"),
        ("lsp warning", "lsp.zls.command"),
        ("formatters ok", "shell"),
        ("formatters warning", "formatter.zig.command"),
    ] {
        assert_finds(&findings, start, part);
    }
}

#[tokio::test]
async fn one_broken_part_does_not_hide_another() {
    let mut world = World::new().await;
    world.settings = json!({"mcp": {"gone": {"command": ["./no-such-server"]}}, "gate": {"comands": {}}});
    let (code, findings) = examine(&world, &[]).await;
    assert_eq!(code, 1);
    assert_finds(&findings, "settings broken", "did you mean \"commands\"");
    assert_finds(&findings, "model broken", "sprag auth login");
    assert_finds(&findings, "mcp broken", "mcp.gone");
}

#[tokio::test]
async fn a_damaged_or_newer_database_is_reported_and_kept() {
    let world = World::new().await;
    assert_eq!(examine(&world, &[]).await.0, 0);
    let path = world.repo.join(DATABASE);
    let mut newer = std::fs::read(&path).unwrap();
    // SQLite's `user_version`.
    newer[60..64].copy_from_slice(&1000_u32.to_be_bytes());
    world.put("sprag.json", "{\n  model");
    for (content, cause) in [(newer, "newer"), (vec![b'x'; 8192], "damaged")] {
        let _ = std::fs::remove_file(path.with_extension("db-wal"));
        world.put(DATABASE, &content);
        let (code, findings) = examine(&world, &[]).await;
        assert_finds(&findings, "data broken", cause);
        assert_finds(&findings, "settings broken", "sprag.json:2");
        assert!(code == 1 && std::fs::read(&path).unwrap() == content);
    }
}
