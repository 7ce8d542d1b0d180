//! Language servers, played by a script that can misbehave. Real ones are in `interop/lsp`.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::model::{Step, call, edit, say, write};
use crate::world::World;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../lsp/tests/it/server.sh");

async fn with_server(manner: &str) -> World {
    let mut world = World::new().await;
    world.settings["lsp"] = json!({"stub": {"command": ["bash", SERVER, manner], "extensions": [".x"]}});
    for name in ["rust", "pyright", "typescript", "gopls", "clangd"] {
        world.settings["lsp"][name] = json!({"disabled": true});
    }
    world
}

fn starts(world: &World) -> usize {
    world.file("starts").unwrap_or_default().lines().count()
}

fn is_offered(world: &World) -> bool {
    let request = world.model.requests().pop().unwrap();
    request["tools"].as_array().unwrap().iter().any(|tool| tool["function"]["name"] == "lsp")
}

fn ask(operation: &str, line: u32, symbol: &str) -> Step {
    call("lsp", json!({"operation": operation, "filePath": "a.x", "line": line, "symbol": symbol}))
}

#[tokio::test]
async fn an_edit_reports_the_errors_of_its_own_text_whether_pushed_or_pulled() {
    for manner in ["push", "versioned", "pull"] {
        let world = with_server(manner).await;
        let steps = [write("é b.x", "BUG"), edit("é b.x", "BUG", "fine"), edit("é b.x", "fine", "a BUG")];
        let errors = "\nErrors now, according to stub:\né b.x:1:3: a bug";
        let wanted = [format!("created é b.x{errors}"), "changed é b.x".into(), format!("changed é b.x{errors}")];
        assert_eq!(world.play(steps).await, wanted, "{manner}");
        assert_eq!(starts(&world), 1);
        world.wait_for_death("starts").await;
    }
}

#[tokio::test]
async fn a_bad_server_costs_one_wait_and_one_note() {
    for (manner, why) in
        [("mute", "not answered"), ("crash", "no such component"), ("huge", "512 MiB"), ("flood", "flood")]
    {
        let world = with_server(manner).await;
        let results = world.play([write("a.x", "1"), write("a.x", "2"), write("b.x", "3")]).await;
        assert!(results[0].starts_with("created a.x\n") && results[0].contains(why), "{manner}: {results:?}");
        assert_eq!(results[1..], ["changed a.x", "created b.x"]);
        assert_eq!(starts(&world), 1);
        world.wait_for_death("starts").await;
    }
}

#[tokio::test]
async fn a_server_that_is_deaf_to_signals_does_not_outlive_a_killed_engine() {
    let world = with_server("mute").await;
    let mut client = world.serve().await;
    client.send(&client.trusted_session().await, &world.model.script([write("a.x", "1")])).await;
    world.wait_for_file("starts").await;
    let listed = client.get(&format!("/lsp?directory={}", world.repo.display())).await;
    assert_eq!(listed, json!([{"id": "stub", "name": "stub", "root": "", "status": "connected"}]));
    client.server.kill().await.unwrap();
    world.wait_for_death("starts").await;
}

#[tokio::test]
async fn a_client_gets_the_symbols_of_readable_files_from_a_server_that_runs_already() {
    let world = with_server("pull").await;
    world.put(".env", "SECRET=1\n");
    let client = world.serve().await;
    assert_eq!((client.get("/find/symbol?query=main").await, starts(&world)), (json!([]), 0));
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([write("a.x", "1")])).await;
    client.answer(&session).await;
    let range = json!({"start": {"line": 0, "character": 2}, "end": {"line": 0, "character": 3}});
    let location = json!({"uri": format!("file://{}/a.x", world.repo.display()), "range": range});
    let wanted = json!([{"name": "main", "kind": 12, "location": location}]);
    assert_eq!(client.get("/find/symbol?query=main").await, wanted);
}

#[tokio::test]
async fn the_tool_finds_places_and_shows_only_lines_that_may_be_read() {
    let world = with_server("pull").await;
    world.put("a.x", "\u{feff}😀 ab\r\n  two\r\nthree\r\nfour\r\n");
    world.put(".env", "SECRET=1\n");
    let steps =
        [ask("definition", 1, "ab"), ask("references", 1, "ab"), ask("symbols", 0, ""), ask("references", 9, "ab")];
    let results = world.play(steps).await;
    // The script answers with the column that it was given, as a line.
    assert_eq!(results[0], "a.x:4: four");
    assert_eq!(results[1..3], [".env:1\na.x:1: 😀 ab", "a.x:1: 😀 ab\na.x:2: two"]);
    assert!(results[3].contains("ab is not on line 9") && is_offered(&world), "{results:?}");
}

#[tokio::test]
async fn no_server_starts_unless_it_is_needed_and_its_command_could_run() {
    for (file, key, value, offered) in [
        ("a.txt", "permission", json!({}), true),
        ("a.x", "lsp", json!(false), false),
        ("a.x", "permission", json!({"bash": "ask"}), false),
        ("a.x", "permission", json!({"bash": {"bash *": "deny"}}), false),
    ] {
        let mut world = with_server("pull").await;
        world.settings[key] = value;
        assert_eq!(world.play([write(file, "BUG")]).await, [format!("created {file}")]);
        assert_eq!((starts(&world), is_offered(&world)), (0, offered), "{}", world.settings);
    }
    let world = with_server("pull").await;
    world.put("a.x", "a\n");
    world.sprag(&["run", "--plan", &world.model.script([ask("symbols", 0, "")])]).await;
    assert!(world.model.results()[0].contains("Plan mode") && starts(&world) == 0 && is_offered(&world));
}

#[tokio::test]
async fn a_rustup_proxy_counts_only_if_a_toolchain_has_the_server() {
    let mut world = World::new().await;
    world.put("../bin/rustup", "#!/bin/sh\nexit 1\n");
    let bin = world.root.join("bin");
    std::fs::set_permissions(bin.join("rustup"), PermissionsExt::from_mode(0o755)).unwrap();
    symlink("rustup", bin.join("rust-analyzer")).unwrap();
    world.env.push(("PATH", bin.display().to_string()));
    assert_eq!(world.play([write("a.rs", "")]).await, ["created a.rs"]);
    assert!(!is_offered(&world));
    world.put("../home/.rustup/toolchains/stable/bin/rust-analyzer", "");
    world.play([say("end")]).await;
    assert!(is_offered(&world));
}

#[tokio::test]
async fn a_server_that_is_loading_is_waited_for() {
    let trouble = "\n(This answer may be partial: the server says \"no sysroot\". Check with grep.)";
    for (manner, note) in [("loading", trouble), ("indexing", "")] {
        let world = with_server(manner).await;
        world.put("a.x", "ab\n");
        assert_eq!(world.play([ask("definition", 1, "ab")]).await, [format!("a.x:1: ab{note}")]);
    }
    let results = with_server("loading").await.play([write("a.x", "BUG")]).await;
    assert!(results[0].ends_with("a bug"), "{results:?}");
}

#[tokio::test]
async fn a_server_that_knows_only_open_files_is_said_to() {
    for (name, file) in [("clangd", "compile_commands.json"), ("typescript", "tsconfig.json")] {
        let mut world = with_server("pull").await;
        world.settings["lsp"] = json!({name: world.settings["lsp"]["stub"]});
        world.put("a.x", "ab\n");
        let results = world.play([ask("references", 1, "ab"), ask("symbols", 0, "")]).await;
        assert!(results[0].contains("may be partial") && !results[1].contains("partial"), "{results:?}");
        world.put(file, "{}");
        assert!(!world.play([ask("references", 1, "ab")]).await[0].contains("partial"));
    }
}
