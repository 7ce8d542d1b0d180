//! A mark outlives its process, and leaves nothing behind.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use sprag_workspace::{TrackError, Workspace};

use crate::project::{Project, summary};

const ROOT_VARIABLE: &str = "SPRAG_TEST_MARK_ROOT";

#[test]
#[ignore = "the process that mark_and_die kills"]
fn mark_and_wait() {
    let Some(root) = std::env::var_os(ROOT_VARIABLE).map(PathBuf::from) else { return };
    let workspace = Workspace::open(&root, &root.with_file_name("data")).unwrap();
    std::fs::write(root.join("late"), "before the mark").unwrap();
    eprintln!("{}", workspace.mark().unwrap());
    _ = std::io::stdin().read_line(&mut String::new());
}

fn mark_and_die(project: &Project) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--nocapture", "mark_and_wait"]).env(ROOT_VARIABLE, &project.root);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mark = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    mark
}

#[test]
fn a_killed_processs_mark_is_answered_by_the_next() {
    let project = Project::new("echo a > a; commit; echo u > untracked");
    let mark = mark_and_die(&project);
    let before = project.tree();
    project.sh("rm a; echo x | tee late untracked new");

    let next = project.reopen();
    next.changes_since(&next.mark().unwrap(), SystemTime::now()).unwrap();
    let tool = project.edit("tool", "", "x");
    let changes = next.changes_since(&mark, SystemTime::now()).unwrap();
    assert_eq!(summary(&changes), "-a ~late +new ~untracked");
    project.undo(&[&changes, &tool]).unwrap();
    assert_eq!(project.tree(), before);

    assert_eq!(project.reopen().changes_since(&mark, SystemTime::now()).unwrap(), changes, "asked again");
    drop(next);
    assert_eq!(project.kept("manifests"), [] as [PathBuf; 0]);
}

#[test]
fn a_damaged_or_unknown_mark_is_an_error_and_not_an_empty_workspace() {
    let project = Project::new("echo a > a");
    let mark = mark_and_die(&project);
    project.sh("for kept in ../data/manifests/*.manifest; do printf xx | dd of=$kept bs=1 seek=8 conv=notrunc; done");
    for mark in [&mark, "", "../x"] {
        assert!(
            matches!(project.workspace.changes_since(mark, SystemTime::now()), Err(TrackError::MarkLost)),
            "{mark}"
        );
    }
}

#[test]
fn the_journal_stays_small_and_an_old_mark_outlives_its_compaction() {
    let project = Project::new("");
    let oldest = project.workspace.mark().unwrap();
    for round in 0..25 {
        (0..50).for_each(|n| project.write(&format!("{n:0200}"), round.to_string()));
        project.command("true");
    }
    assert_eq!(project.reopen().changes_since(&oldest, SystemTime::now()).unwrap().len(), 50);
    let bytes: u64 = project.kept("manifests").iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!(bytes < 150_000, "{bytes}");
}

/// The time now, returned once the file system's clock is clearly past it.
fn end_command(project: &Project) -> SystemTime {
    let ended = SystemTime::now();
    while project.clock() < ended + Duration::from_millis(2) {}
    ended
}

#[test]
fn what_was_written_after_the_command_ended_is_left_out_but_no_deletion_is() {
    for (command, user, wanted) in [
        ("echo x > a; echo x > made", "echo mine > d/b; echo mine > new", "~a +made"),
        ("echo x | tee a made d/b", "echo mine | tee -a a made", "~d/b"),
        ("echo x > a", "chmod +x d/b; cp -p d/e/c old; ln -s a link", "~a"),
        ("echo x > a", "rm d/b; rm -r d/e", "~a -d/b -d/e/c"),
        ("echo x > a", "mv d moved; touch moved/new", "~a -d/b -d/e/c"),
        ("echo x > a", "mv d/b b", "~a -d/b"),
        ("rm d/b", "echo mine > new", "-d/b"),
        ("rm a", "echo mine > new", "-a"),
        ("mv a z; mv d moved", "echo mine > new", "-a -d/b -d/e/c +moved/b +moved/e/c +z"),
        ("echo x > d/made", "touch new d/new", "+d/made"),
    ] {
        let project = Project::new("mkdir -p d/e; echo a > a; echo b > d/b; echo c > d/e/c");
        let marks = [project.workspace.mark().unwrap(), project.reopen().mark().unwrap()];
        project.sh(command);
        let ended = end_command(&project);
        project.sh(user);
        for mark in marks {
            let changes = project.workspace.changes_since(&mark, ended).unwrap();
            assert_eq!(summary(&changes), wanted, "{command}, then {user}");
        }
    }
}

#[test]
fn undo_after_a_kill_keeps_what_the_user_did_meanwhile() {
    let project = Project::new("echo a > a; echo b > b");
    let mark = mark_and_die(&project);
    project.write("a", "agent");
    let ended = end_command(&project);
    project.sh("echo mine | tee b new");
    project.undo(&[&project.workspace.changes_since(&mark, ended).unwrap()]).unwrap();
    assert_eq!(["a", "b", "new"].map(|name| project.read(name)), ["a\n", "mine\n", "mine\n"]);
}
