//! A mark outlives its process, and leaves nothing behind.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use sprag_workspace::{TrackError, Workspace};

use crate::project::{Project, summary};

const ROOT_VARIABLE: &str = "SPRAG_TEST_MARK_ROOT";

#[test]
#[ignore = "the process that mark_and_die kills"]
fn mark_and_wait() {
    let Some(root) = std::env::var_os(ROOT_VARIABLE).map(PathBuf::from) else { return };
    let workspace = Workspace::open(&root, &root.with_file_name("data")).unwrap();
    workspace.prepare_tracking();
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
    next.prepare_tracking();
    let tool = project.edit("tool", "", "x");
    let changes = next.changes_since(&mark).unwrap();
    assert_eq!(summary(&changes), "-a ~late +new ~untracked");
    project.undo(&[&changes, &tool]).unwrap();
    assert_eq!(project.tree(), before);

    assert_eq!(project.reopen().changes_since(&mark).unwrap(), changes, "asked again");
    drop(next);
    assert_eq!(project.kept("manifests"), [] as [PathBuf; 0]);
}

#[test]
fn a_damaged_or_unknown_mark_is_an_error_and_not_an_empty_workspace() {
    let project = Project::new("echo a > a");
    let mark = mark_and_die(&project);
    project.sh("for kept in ../data/manifests/*.manifest; do printf xx | dd of=$kept bs=1 seek=8 conv=notrunc; done");
    for mark in [&mark, "", "../x"] {
        assert!(matches!(project.workspace.changes_since(mark), Err(TrackError::MarkLost)), "{mark}");
    }
}

#[test]
fn the_journal_stays_small_and_an_old_mark_outlives_its_compaction() {
    let project = Project::new("");
    let oldest = project.workspace.mark().unwrap();
    for round in 0..25 {
        (0..50).for_each(|n| project.write(&format!("{n:0200}"), round.to_string()));
        project.workspace.prepare_tracking();
    }
    assert_eq!(project.reopen().changes_since(&oldest).unwrap().len(), 50);
    let bytes: u64 = project.kept("manifests").iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!(bytes < 150_000, "{bytes}");
}
