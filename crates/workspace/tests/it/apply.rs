//! Applying is all or nothing, and can be repeated.

use sprag_workspace::ApplyError;

use crate::project::{Project, assert_refused};

const BOTH: &str = "*** Update File: a\n-1\n+one\n*** Update File: b\n-2\n+two";

#[test]
fn a_half_applied_plan_is_finished_by_another_process() {
    let project = Project::new("echo 1 > a; echo 2 > b");
    let changes = project.plan_patch(BOTH).unwrap().changes;
    project.workspace.apply(&changes[..1]).unwrap();
    project.write(&format!(".sprag-{}.tmp", &blake3::hash(b"b").to_hex()[..16]), "tw");
    assert_eq!(project.workspace.stale_paths(&changes), ["a"]);
    for _ in 0..2 {
        project.reopen().apply(&changes).unwrap();
        assert_eq!(Vec::from_iter(project.tree().into_values().map(|(_, bytes)| bytes)), ["one\n", "two\n"]);
    }
}

#[test]
fn a_conflict_in_one_file_leaves_all_untouched() {
    let project = Project::new("echo 1 > a; echo 2 > b");
    let changes = project.plan_patch(BOTH).unwrap().changes;
    project.write("b", "mine");
    assert!(matches!(project.workspace.apply(&changes), Err(ApplyError::Conflict { paths }) if paths == ["b"]));
    assert_eq!([project.read("a"), project.read("b")], ["1\n", "mine"]);
}

#[test]
fn a_deleted_workspace_is_not_made_anew() {
    let project = Project::new("true");
    let changes = project.plan_write("f", "new").unwrap().changes;
    std::fs::remove_dir_all(project.workspace.root()).unwrap();
    assert_refused(project.workspace.apply(&changes), "does not exist");
    assert!(!project.workspace.root().exists());
}

#[test]
fn a_failure_midway_is_rolled_back() {
    let project = Project::new("echo 1 > a; echo 2 > b");
    let before = project.tree();
    let patch = format!("*** Delete File: b\n*** Update File: a\n-1\n+one\n*** Add File: z/{}\n+x", "n".repeat(300));
    let changes = project.plan_patch(&patch).unwrap().changes;
    assert!(matches!(project.workspace.apply(&changes), Err(ApplyError::Write { .. })));
    assert_eq!(project.tree(), before);
    assert!(!project.path("z").exists());
}

#[test]
fn damaged_contents_are_never_written_and_are_mended_by_the_next_plan() {
    let project = Project::with_file(b"old");
    let changes = project.plan_write("f", "new").unwrap().changes;
    project.sh("for kept in ../data/contents/*; do echo damaged > $kept; done");
    assert_refused(project.workspace.apply(&changes), "are gone");
    project.apply(project.plan_write("f", "new"));
    assert_eq!(project.read("f"), "new");
}

#[test]
fn concurrent_edits_of_one_file_lose_no_update() {
    let project = Project::with_file(b"end");
    let append = |writer: usize| {
        let workspace = project.reopen();
        let file = workspace.resolve("f").unwrap();
        for line in 0..8 {
            let plan = || {
                workspace.plan_edit(&file, "end", &format!("{writer}.{line}\nend"), false, &Default::default()).unwrap()
            };
            while let Err(error) = workspace.apply(&plan().changes) {
                assert!(matches!(error, ApplyError::Conflict { .. }), "{error}");
            }
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|writer| _ = scope.spawn(move || append(writer))));
    assert_eq!(project.read("f").to_string().lines().count(), 33);
}

#[test]
fn a_deletion_removes_only_the_plain_folders_that_it_empties() {
    let project = Project::new("mkdir -p a/b private ../out; chmod 711 private; touch a/b/f private/f ../out/f");
    project.apply(project.plan_patch("*** Delete File: a/b/f\n*** Delete File: private/f\n*** Delete File: ../out/f"));
    assert_eq!(["a", "private", "../out"].map(|name| project.path(name).exists()), [false, true, true]);
}

#[test]
fn git_can_apply_the_diff() {
    let project = Project::new("printf '1\\r\\n2' > a; echo x > gone; echo s > run; echo l > link; git init -q");
    let changes =
        project.command("printf '1\\r\\n3\\n' > a; rm gone link; ln -s a link; chmod +x run; echo n > 'q\"\n'");
    let after = project.tree();
    project.write("../diff", project.workspace.diff(&changes));
    project.undo(&[&changes]).unwrap();
    project.sh("git apply ../diff");
    assert_eq!(project.tree(), after);
}

#[test]
fn a_diff_names_binary_files_and_is_bounded() {
    let project = Project::new("");
    let diff = |content: &str| project.workspace.diff(&project.plan_write("f", content).unwrap().changes);
    assert!(diff("a\0b").ends_with("Binary files /dev/null and b/f differ\n"));
    let long = diff(&format!("{}\n", "é".repeat(500)).repeat(1200));
    assert!(long.len() < 1_050_000 && long.contains("[diff cut here"));
}
