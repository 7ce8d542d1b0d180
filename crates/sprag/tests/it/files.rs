//! Users' files as they really are: other encodings, odd names, and changes behind the model's back.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::model::{Step, bash, call, edit, messages, read, write};
use crate::world::World;

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn grep(pattern: &str) -> Step {
    call("grep", json!({"pattern": pattern}))
}

#[tokio::test]
async fn utf16_is_text_and_its_secrets_are_masked() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"read": "allow"});
    world.put("setup.ps1", utf16("$port = 8123\r\n"));
    world.put(".env", utf16("API_TOKEN=f81d4fae7dec11d0a765\r\n"));
    world.put("latin.txt", b"caf\xe9\n");
    let steps = [read("setup.ps1"), grep("8123$"), edit("setup.ps1", "8123", "é"), read(".env"), read("latin.txt")];
    world.sprag(&["run", "--auto", "--file", "setup.ps1", &world.model.script(steps)]).await;
    let results = world.model.results();
    assert_eq!(results[0], "1: $port = 8123\n");
    assert!(results[1].starts_with("setup.ps1:1: $port = 8123"), "{results:?}");
    assert_eq!(results[3], "1: API_TOKEN=[secret hidden]\n");
    assert!(results[4].contains("not UTF-8"), "{results:?}");
    assert_eq!(std::fs::read(world.repo.join("setup.ps1")).unwrap(), utf16("$port = é\r\n"));
    assert!(messages(&world.model.requests()[0])[1].to_string().contains("$port = 8123"));
}

#[tokio::test]
async fn a_tilde_is_home_under_the_rules_of_the_full_path() {
    let mut world = World::new().await;
    world.put("../home/notes/todo.txt", "milk\n");
    world.put("../home/notes/diary.txt", "private\n");
    let home = world.root.join("home").display().to_string();
    let results = world.play([read("~/notes/todo.txt"), write("~/notes/new", "x")]).await;
    assert!(results.iter().all(|result| result.contains("rejected permission")), "{results:?}");

    world.settings["permission"] =
        json!({"external_directory": "allow", "read": {format!("{home}/notes/diary*"): "deny"}});
    let steps = [
        read("~/notes/todo.txt"),
        write("~/notes/new", "x"),
        call("glob", json!({"pattern": "~/notes/*.txt"})),
        call("grep", json!({"pattern": "milk|private", "path": "~/notes"})),
        call("bash", json!({"command": "pwd", "workdir": "~/notes"})),
        read("~/notes/diary.txt"),
    ];
    let results = world.play(steps).await;
    let wanted =
        ["1: milk\n", "created ~/notes/new", "~/notes/todo.txt", "~/notes/todo.txt:1: milk", "~/notes\n[Exit code 0]"];
    assert_eq!(results[..5], wanted.map(|text| text.replace('~', &home)));
    assert!(results[5].contains("denies read") && !world.repo.join("~").exists(), "{results:?}");
}

#[tokio::test]
async fn a_missing_file_names_its_lookalikes_unless_they_are_denied() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"read": {"*salaries*": "deny"}});
    for name in ["9.41\u{202f}AM.txt", "cafe\u{301}/menu.md", "src/parser.ts", "salaries.csv"] {
        world.put(name, "x");
    }
    symlink("salaries.csv", world.repo.join("payroll.csv")).unwrap();
    let cases = [
        (read("9.41 AM.txt"), " Did you mean 9.41\u{202f}AM.txt (in JSON, \"9.41\\u202fAM.txt\")?"),
        (read("caf\u{e9}/menu.md"), " Did you mean cafe\u{301}/menu.md (in JSON, \"cafe\\u0301/menu.md\")?"),
        (edit("SRC/praser.ts", "x", "y"), " Did you mean src/parser.ts?"),
        (read("src/parser.py"), " Did you mean src/parser.ts?"),
        (call("grep", json!({"pattern": "x", "path": "scr"})), " Did you mean src?"),
        (call("bash", json!({"command": "ls", "workdir": "Src"})), " Did you mean src?"),
        (read("salarys.csv"), ""),
        (read("payrol.csv"), ""),
    ];
    let results = world.play(cases.iter().map(|(step, _)| step.clone())).await;
    for (result, (_, wanted)) in results.iter().zip(cases) {
        assert!(result.ends_with(&format!("does not exist.{wanted}")), "{result}");
    }
}

#[tokio::test]
async fn a_search_says_what_it_skipped_but_not_what_is_denied() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"read": {"denied*": "deny"}});
    world.put("long.txt", "x".repeat(33 << 20) + "\nneedle\n");
    world.put("late.log", "line\n".repeat(50_000) + "\0needle\n");
    for name in ["blob", "denied.bin", ".env", "../outside/a.txt"] {
        world.put(name, "\0needle\n");
    }
    symlink("../outside", world.repo.join("link")).unwrap();
    let results = world.play([grep("needle"), call("glob", json!({"pattern": "a.txt"}))]).await;
    let link = "(Symlinks, followed only if given as the path: link)";
    let wanted = [
        "Nothing found.",
        "(Searched only up to a line of over 32 MiB: long.txt)",
        "(Protected files, searched only if given as the path: .env)",
        link,
        "(Binary files, not searched: blob, late.log)",
    ];
    assert_eq!(results, [wanted.join("\n"), format!("Nothing found.\n{link}")]);
}

#[tokio::test]
async fn a_search_that_finds_nothing_names_what_is_ignored_and_a_glob_that_matches_no_file() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"read": {"denied*": "deny"}});
    world.put(".gitignore", "dist\n*.log\n");
    for name in ["web/dist/a.js", "run.log", "denied.log"] {
        world.put(name, "needle\n");
    }
    let within = call("grep", json!({"pattern": "needle", "path": "web/dist"}));
    let listed = call("grep", json!({"pattern": "hello", "include": "*.md,*.txt"}));
    let results = world.play([grep("needle"), within, listed]).await;
    assert_eq!(results[0], "Nothing found.\n(Ignored, searched only if given as the path: run.log, web/dist)");
    assert_eq!(results[1], "web/dist/a.js:1: needle");
    assert!(results[2].contains("`include` matches none"), "{results:?}");
}

#[tokio::test]
async fn a_search_names_a_folder_that_it_cannot_open() {
    let world = World::new().await;
    // Root may read anything, but nobody can open a path that is longer than the system's limit.
    let nest = format!("for n in $(seq 21); do mkdir {0} && cd {0}; done; echo needle > a", "d".repeat(200));
    assert!(
        std::process::Command::new("bash").args(["-c", &nest]).current_dir(&world.repo).status().unwrap().success()
    );
    let results = world.play([grep("needle"), call("glob", json!({"pattern": "a"}))]).await;
    assert!(results.iter().all(|result| result.contains("(Not searched. File name too long")), "{results:.300?}");
}

/// Shows the model `a`, changes it, takes `between`, and checks that only a model that reads it again may replace it.
async fn assert_guarded(world: &World, first: &[&str], between: Vec<Step>) {
    assert_eq!(world.sprag(first).await.code, 0);
    world.put("a", "one\nmine\n");
    world.sprag(&["run", "-c", &world.model.script(between)]).await;
    assert!(
        world.model.results().pop().unwrap().contains("changed since it was read"),
        "{:?}",
        world.model.results().pop()
    );
    assert!(world.file("a").unwrap().contains("mine"));
    world.sprag(&["run", "-c", &world.model.script([read("a"), write("a", "informed")])]).await;
    assert_eq!(world.file("a").unwrap(), "informed");
}

#[tokio::test]
async fn nothing_but_a_read_makes_a_change_seen() {
    let world = World::new().await;
    let blind = || write("a", "blind");
    for steps in
        [vec![edit("a", "one", "1"), blind()], vec![bash("echo x >> a"), blind()], vec![read("a").and(blind())]]
    {
        world.put("a", "one\n");
        assert_guarded(&world, &["run", &world.model.script([read("a")])], steps).await;
    }
    assert_guarded(&world, &["run", "--file", "a", "look"], vec![blind()]).await;
    for size in [9 << 20, 20 << 20] {
        world.put("a", "x".repeat(size));
        assert_guarded(&world, &["run", &world.model.script([read("a")])], vec![blind()]).await;
    }
}

#[tokio::test]
async fn after_an_undo_the_model_knows_a_file_as_it_did_before() {
    let world = World::new().await;
    for (mine, wanted) in [(None, "again"), (Some("mine"), "mine")] {
        world.put("a", "first");
        world.play([read("a")]).await;
        world.sprag(&["run", "-c", &world.model.script([write("a", "second")])]).await;
        assert_eq!(world.sprag(&["session", "undo"]).await.code, 0);
        mine.into_iter().for_each(|mine| world.put("a", mine));
        world.sprag(&["run", "-c", &world.model.script([write("a", "again")])]).await;
        assert_eq!(world.file("a").unwrap(), wanted);
    }
}
