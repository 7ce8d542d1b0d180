//! Disk use: `sprag gc`, the daily collection, and databases that cannot be used.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::model::{bash, say, write};
use crate::world::{Ran, World, finish, until};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn data(world: &World, name: &str) -> PathBuf {
    world.root.join("home/.local/share/sprag").join(name)
}

fn count(world: &World, folder: &str) -> usize {
    fs::read_dir(data(world, folder)).into_iter().flatten().count()
}

fn sql(world: &World, statement: &str) {
    rusqlite::Connection::open(data(world, "sprag.db")).unwrap().execute_batch(statement).unwrap();
}

/// Every session so far becomes older.
fn pass_days(world: &World, days: u32) {
    let earlier = format!("summary ->> 'updated_at' - {}", (DAY * days).as_millis());
    sql(world, &format!("UPDATE sessions SET summary = json_set(summary, '$.updated_at', {earlier})"));
}

fn backdate(path: &Path, days: u32) {
    File::open(path).unwrap().set_modified(SystemTime::now() - DAY * days).unwrap();
}

/// The latest first.
async fn sessions(world: &World) -> Vec<String> {
    let ran = world.sprag(&["session", "list", "--all", "--format", "json"]).await;
    let list: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    list.as_array().unwrap().iter().map(|session| session["id"].as_str().unwrap().to_owned()).collect()
}

async fn gc(world: &World, args: &[&str]) -> String {
    let ran = world.sprag(&[&["gc"], args].concat()).await;
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.stdout
}

#[tokio::test]
async fn an_old_session_goes_with_its_files_and_the_others_can_still_be_undone() {
    let world = World::new().await;
    let script = [write("a", "shared"), write("b", &"large\n".repeat(50_000)), bash("seq 100000")];
    let first = ["run", "--message-id", "once", &world.model.script(script)];
    assert_eq!(world.sprag(&first).await.code, 0);
    pass_days(&world, 40);
    world.play([write("a", "later")]).await;
    let ids = sessions(&world).await;
    let state = || (count(&world, "contents"), data(&world, "sprag.db").metadata().unwrap().len());
    let before = state();

    assert!(gc(&world, &[]).await.contains("Kept 2 sessions"), "by default, age is no reason");
    let planned = gc(&world, &["--older-than", "30", "--dry-run"]).await;
    assert!(planned.contains("Would remove") && planned.contains(&ids[1]), "{planned}");
    assert_eq!((sessions(&world).await.len(), state().0), (2, before.0));

    let report = gc(&world, &["--older-than", "30"]).await;
    assert!([&*ids[1], "database", "artifacts", "copies for undo"].iter().all(|it| report.contains(it)), "{report}");
    assert_eq!(sessions(&world).await, ids[..1]);
    assert!(state().0 == 2 && state().1 < before.1 - 300_000, "{before:?} {:?}", state());
    assert!(!data(&world, "artifacts").join(&ids[1]).exists());
    world.sprag(&["session", "undo"]).await;
    assert_eq!(world.file("a").unwrap(), "shared");
    assert!(world.sprag(&first).await.stderr.contains("was deleted"), "a retry is refused, and not run again");

    world.sprag(&["session", "delete", &ids[0]]).await;
    assert_eq!(count(&world, "contents"), 0);
}

#[tokio::test]
async fn a_size_limit_takes_old_bulk_first_and_a_conversation_only_if_that_helps() {
    let world = World::new().await;
    for name in ["a", "b", "c"] {
        world.play([write(name, &name.repeat(200_000))]).await;
        pass_days(&world, if name == "c" { 0 } else { 2 });
    }
    let ids = sessions(&world).await;
    let size = async || gc(&world, &["--dry-run"]).await.split(' ').rev().nth(3).unwrap().parse::<f64>().unwrap();
    let report = gc(&world, &["--max-size", &format!("{}MB", size().await - 0.1)]).await;
    assert!(report.contains("past undoing: 1 session") && count(&world, "contents") == 2, "{report}");
    assert!(world.sprag(&["session", "undo", &ids[1]]).await.code == 0 && world.file("b").is_none());
    pass_days(&world, 2);
    world.play([]).await;

    let report = gc(&world, &["--max-size", "1kB"]).await;
    assert!(report.contains("active within a day: 1 session") && count(&world, "contents") == 0, "{report}");
    let ids = sessions(&world).await;
    assert_eq!(ids.len(), 4, "no removal could meet that limit");
    gc(&world, &["--max-size", "600kB"]).await;
    assert_eq!(sessions(&world).await, ids[..3]);
    for (flag, bad) in [("--max-size", "500"), ("--max-size", "5 parsecs"), ("--older-than", "nan")] {
        assert_eq!(world.sprag(&["gc", flag, bad]).await.code, 2, "{bad}");
    }
}

#[tokio::test]
async fn work_in_progress_and_what_its_undo_will_need_are_left_alone() {
    let world = World::new().await;
    world.put("untracked", "precious");
    let client = world.serve().await;
    let asking = client.asking_session().await;
    client.send(&asking, &world.model.script([write("asked", "x")])).await;
    client.pending(&asking).await;
    let running = client.trusted_session().await;
    let command = "rm untracked; echo x > ../began; until [ -e ../go ]; do sleep 0.02; done";
    client.send(&running, &world.model.script([bash(command)])).await;
    world.wait_for_file("../began").await;
    // Only the journal names this copy, and its age does not protect it.
    fs::read_dir(data(&world, "contents")).unwrap().for_each(|copy| backdate(&copy.unwrap().path(), 9));

    assert!(gc(&world, &["--older-than", "0"]).await.contains("in use: 2 sessions"));
    world.put("../go", "");
    client.answer(&running).await;
    client.post(&format!("{running}/undo"), json!({})).await;
    assert_eq!(world.file("untracked").unwrap(), "precious");
}

#[tokio::test]
async fn a_run_starts_the_daily_collection_with_the_users_settings_and_never_a_projects() {
    let world = World::new().await;
    world.play([]).await;
    pass_days(&world, 40);
    let retention = r#"{"retention": {"max_age_days": 30}}"#;
    world.put("sprag.json", retention);
    assert!(world.sprag(&["run", "hello"]).await.stderr.contains("retention: this is ignored here"));
    assert!(gc(&world, &[]).await.contains("Kept 2 sessions"));

    world.put("../home/.config/sprag/sprag.json", retention);
    let log = data(&world, "gc.log");
    assert!(!log.exists(), "a new folder is not collected");
    fs::write(&log, "").unwrap();
    backdate(&log, 2);
    let old = sessions_in_database(&world);
    world.play([]).await;
    let report = until("the report", async || fs::read_to_string(&log).ok().filter(|it| it.contains("Kept"))).await;
    assert!(report.contains(&old[0]) && report.contains("Kept 2 sessions"), "{report}");
    assert!(log.metadata().unwrap().modified().unwrap().elapsed().unwrap() < DAY);
}

/// The oldest first. Unlike a command, this starts no collection.
fn sessions_in_database(world: &World) -> Vec<String> {
    let db = rusqlite::Connection::open(data(world, "sprag.db")).unwrap();
    let mut query = db.prepare("SELECT id FROM sessions ORDER BY number").unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[tokio::test]
async fn what_crashes_left_goes_when_it_is_old_enough() {
    let world = World::new().await;
    world.play([]).await;
    let files = [
        ("tasks/old", 91, false),
        ("tasks/recent", 80, true),
        ("auth.json.12.new", 2, false),
        ("auth.json.13.new", 0, true),
        ("spool/ses_old@call.output", 31, false),
        ("locks/ses_old", 31, false),
        ("locks/ses_old+msg", 31, false),
        ("locks/ses_recent", 2, true),
        ("sprag.damaged-1.db", 400, true),
        ("../../state/sprag/checkouts/gate_old", 31, false),
        ("../../state/sprag/checkouts/gate_recent", 2, true),
    ];
    for (name, days, _) in files {
        world.put(data(&world, name), "x");
        backdate(&data(&world, name), days);
    }
    assert!(gc(&world, &["--dry-run"]).await.contains("leftovers"));
    assert!(files.iter().all(|(name, ..)| data(&world, name).exists()), "a dry run removes nothing");
    assert!(gc(&world, &[]).await.contains("leftovers"));
    for (name, _, stays) in files {
        assert_eq!(data(&world, name).exists(), stays, "{name}");
    }
}

fn assert_refused(ran: &Ran, words: &str) {
    assert!(ran.code == 1 && ran.stderr.contains("sprag.db") && ran.stderr.contains(words), "{ran:?}");
}

#[tokio::test]
async fn a_limit_on_the_size_of_files_is_reported() {
    let world = World::new().await;
    world.play([]).await;
    let mut limited = tokio::process::Command::new("sh");
    limited.args(["-c", r#"ulimit -f 80 && exec "$0" run "$1""#, env!("CARGO_BIN_EXE_sprag"), &"x".repeat(100_000)]);
    limited.current_dir(&world.repo).env_clear().envs(world.env.clone());
    limited.env("OPENCODE_CONFIG_CONTENT", world.settings.to_string()).stdin(Stdio::null()).stderr(Stdio::piped());
    assert_refused(&finish(limited.spawn().unwrap()).await, "ulimit -f");
    world.play([]).await;
}

#[tokio::test]
async fn a_damaged_database_is_named_by_every_command_kept_and_salvaged() {
    let world = World::new().await;
    for name in ["a", "b", "c"] {
        world.play([write(name, "x"), say(&name.repeat(20_000)).and(bash("true"))]).await;
    }
    assert!(gc(&world, &["--salvage"]).await.contains("not damaged"));
    let (ids, path) = (sessions(&world).await, data(&world, "sprag.db"));
    let export = async |id| world.sprag(&["session", "show", id, "--format", "json"]).await.stdout;
    let (sound, oldest) = (fs::read(&path).unwrap(), export(&ids[2]).await);
    let overwritten = |range| {
        let mut bytes = sound.clone();
        bytes[..range].fill(0x55);
        bytes
    };
    let damages = [overwritten(100), overwritten(4096), sound[..sound.len() - 10_000].to_vec(), Vec::new()];
    for (bytes, n) in damages.into_iter().zip(1..) {
        fs::write(&path, &bytes).unwrap();
        for command in ["run hello", "session list", "session undo", "stats", "serve --port 0", "acp", "gc"] {
            assert_refused(&world.sprag(&command.split(' ').collect::<Vec<_>>()).await, "sprag gc --salvage");
        }
        assert!(fs::read(&path).unwrap() == bytes);
        let report = gc(&world, &["--salvage"]).await;
        assert!(fs::read(data(&world, &format!("sprag.damaged-{n}.db"))).unwrap() == bytes, "{report}");
        assert!(bytes.is_empty() || export(&ids[2]).await == oldest, "{report}");
        world.play([]).await;
    }
}

#[tokio::test]
async fn a_turn_whose_end_is_lost_is_closed_and_does_not_run_again() {
    let world = World::new().await;
    let run = ["run", "--message-id", "once", &world.model.script([bash("echo x >> count")])];
    world.sprag(&run).await;
    sql(&world, "UPDATE events SET event = '{' WHERE event ->> 'type' = 'call_started'");
    let damaged = fs::read(data(&world, "sprag.db")).unwrap();
    assert_refused(&world.sprag(&["session", "show"]).await, "sprag gc --salvage");
    assert!(fs::read(data(&world, "sprag.db")).unwrap() == damaged);

    assert!(gc(&world, &["--salvage"]).await.contains("1 session whose end may be missing"));
    world.sprag(&run).await;
    world.sprag(&["session", "resume"]).await;
    assert_eq!(world.file("count").unwrap(), "x\n");
    assert_eq!(world.sprag(&["run", "-c", &world.model.script([])]).await.code, 0);
}

#[tokio::test]
async fn a_newer_database_is_not_collected_or_salvaged() {
    let world = World::new().await;
    world.play([]).await;
    sql(&world, "PRAGMA user_version = 99");
    let newer = fs::read(data(&world, "sprag.db")).unwrap();
    for command in [&["run", "hello"][..], &["session", "list"], &["gc", "--older-than", "0"], &["gc", "--salvage"]] {
        assert_refused(&world.sprag(command).await, "Upgrade Sprag");
    }
    assert!(fs::read(data(&world, "sprag.db")).unwrap() == newer);
}

/// Runs a script with the data folder copied to a small file system of its own, `$disk`. `None` where the system does
/// not allow that.
async fn on_small_disk(world: &World, script: &str) -> Option<Ran> {
    let mount = r#"disk=$HOME/disk; mkdir -p "$disk"; mount -t tmpfs -o size=24m tmpfs "$disk" || exit"#;
    let start = |script: &str| {
        let mut shell = tokio::process::Command::new("unshare");
        shell.args(["-rm", "sh", "-c", &format!("{mount}\n{script}")]).current_dir(&world.repo);
        shell.env_clear().envs(world.env.clone()).env("OPENCODE_CONFIG_CONTENT", world.settings.to_string());
        shell.env("sprag", env!("CARGO_BIN_EXE_sprag")).stdin(Stdio::null());
        shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().ok()
    };
    if finish(start("")?).await.code != 0 {
        eprintln!("skipped: cannot mount a file system in a namespace");
        return None;
    }
    let copy = r#"cp -r "$HOME/.local/share/sprag" "$disk"; export XDG_DATA_HOME=$disk; exec 2>&1"#;
    Some(finish(start(&format!("{copy}\n{script}"))?).await)
}

#[tokio::test]
async fn a_full_disk_is_named_and_gc_makes_room_on_it_with_or_without_the_reserve() {
    let world = World::new().await;
    world.play([say(&"x".repeat(500_000)).and(write("a", &"y".repeat(300_000)))]).await;
    for preparation in ["$sprag gc > /dev/null", ""] {
        let script = format!(
            r#"{preparation}
            cat /dev/zero > "$disk/filler" 2> /dev/null
            before=$(cksum < "$disk/sprag/sprag.db")
            $sprag run hello
            $sprag gc --dry-run --older-than 0
            [ "$before" = "$(cksum < "$disk/sprag/sprag.db")" ] && echo unchanged
            $sprag gc --older-than 0 && [ $(wc -c < "$disk/sprag/sprag.db") -lt 100000 ] && $sprag run hello"#
        );
        let Some(ran) = on_small_disk(&world, &script).await else { return };
        let said = ["the disk is full", "Would remove", "unchanged", "Removed:"];
        assert!(ran.code == 0 && said.iter().all(|words| ran.stdout.contains(words)), "{ran:?}");
    }
}

#[tokio::test]
async fn a_read_only_folder_is_named() {
    let world = World::new().await;
    world.play([]).await;
    let script = r#"mount -o remount,ro,bind "$disk"; $sprag run hello; $sprag session list; $sprag gc"#;
    let Some(ran) = on_small_disk(&world, script).await else { return };
    assert_eq!(ran.stdout.matches("Make it writable, or set XDG_DATA_HOME").count(), 3, "{ran:?}");
}
