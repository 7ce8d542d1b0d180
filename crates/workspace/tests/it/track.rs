//! A command is credited with its own changes.

use std::time::SystemTime;

use sprag_workspace::Workspace;

use crate::project::{Project, assert_refused, summary};

const FILES: &str = "mkdir -p d/e; echo a > a; echo b > d/b; echo c > d/e/c; ln -s a link";

#[test]
fn every_kind_of_change_is_found_undone_and_redone() {
    let cases = [
        ("true", ""),
        ("touch a; cp d/b t; mv t d/b; mkdir empty", ""),
        ("echo x > a", "~a"),
        ("cp -p a ../t; echo y > a; touch -r ../t a", "~a"),
        ("chmod +x a; rm link; ln -s d link", "~a ~link"),
        ("mkdir -p n/m; echo x > 'n/m/né w'", "+n/m/né w"),
        ("mv d moved; echo x >> moved/e/c", "-d/b -d/e/c +moved/b +moved/e/c"),
        ("rm -r a d; mkdir a; echo x > a/x; echo y > d", "-a +a/x +d -d/b -d/e/c"),
        ("mv d/e e; ln -s ../e d/e", "+d/e -d/e/c +e/c"),
    ];
    for setup in [FILES.to_owned(), format!("{FILES}; commit")] {
        let project = Project::new(&setup);
        for (script, wanted) in cases {
            let before = project.tree();
            let changes = project.command(script);
            assert_eq!(summary(&changes), wanted, "{script}");
            let after = project.tree();
            let undone = project.undo(&[&changes]).unwrap();
            assert_eq!(project.tree(), before, "{script}");
            let redone = project.undo(&[&undone]).unwrap();
            assert_eq!(project.tree(), after, "{script}");
            project.undo(&[&redone]).unwrap();
        }
    }
}

#[test]
fn folders_stay_tracked_when_moved_or_replaced() {
    let project = Project::new(FILES);
    project.command("mv d moved");
    assert_eq!(summary(&project.command("echo x > moved/e/c")), "~moved/e/c");
    project.sh("cd ..; mv root old; cp -R old root");
    assert_eq!(summary(&project.command("echo y > a")), "~a");
}

#[test]
fn the_users_earlier_changes_are_not_the_commands() {
    let project = Project::new(&format!("{FILES}; commit"));
    project.command("true");
    project.sh("echo mine > a; echo mine > new");
    project.undo(&[&project.command("echo agent >> a")]).unwrap();
    assert_eq!([project.read("a"), project.read("new")], ["mine\n", "mine\n"]);
}

#[test]
fn ignored_files_are_left_out_unless_git_tracks_them() {
    let setup = "printf 'out/\\n*.log\\n!keep.log\\n' > .gitignore; mkdir out; touch out/pinned out/junk out/later
                 commit; git add -f out/pinned; echo local >> .git/info/exclude";
    let project = Project::new(setup);
    let script = "for f in out/pinned out/junk out/later a.log keep.log local; do echo x >> $f; done";
    assert_eq!(summary(&project.command(script)), "+keep.log ~out/pinned");
    project.sh("git add -f out/later");
    assert_eq!(summary(&project.command(script)), "~keep.log ~out/later ~out/pinned");
}

#[test]
fn a_file_that_only_comes_into_view_or_leaves_it_is_not_created_or_deleted() {
    let setup = "printf '.env\\nout\\n' > .gitignore; mkdir out; echo s > .env; echo o > out/o; echo a > a; echo b > b";
    let project = Project::new(setup);
    let changes = project.command("printf 'a\\nb\\n' > .gitignore; echo x >> a");
    assert_eq!(summary(&changes), "~.gitignore ~a");
    assert_eq!(summary(&project.command("echo x >> b; echo x >> out/o")), "~out/o");
    project.undo(&[&changes]).unwrap();
    if project.path(".env").metadata().unwrap().created().is_ok() {
        project.tick();
        assert_eq!(summary(&project.command("mv .env env.txt")), "");
    }
}

#[test]
fn files_that_git_holds_are_not_copied_and_git_is_not_disturbed() {
    let project = Project::new(&format!("{FILES}; mkdir nested; (cd nested; echo n > n; commit)"));
    project.tick();
    project.sh("git init -q; git add a d; git config core.fsmonitor 'touch ran; false'");
    let before = project.tree();
    assert_eq!(project.command("true"), []);
    assert_eq!(project.kept("contents").len(), 0);
    let changes = project.command("rm a; echo x > nested/n");
    assert_eq!(summary(&changes), "-a ~nested/n");
    project.undo(&[&changes]).unwrap();
    assert_eq!(project.tree(), before);
}

#[test]
fn a_file_that_differs_from_its_blob_comes_back_byte_for_byte() {
    for conversion in [
        "git config core.autocrlf true",
        "git config core.autocrlf input",
        "echo '* text=auto' > .gitattributes",
        "echo 'sub/f ident' > .gitattributes",
        "echo 'f filter=upper' > sub/.gitattributes; git config filter.upper.clean 'tr a-z A-Z'",
    ] {
        let mut project = Project::new("git init -q; mkdir sub; printf 'a\\r\\n$Id: x $\\n' > sub/f");
        project.tick();
        project.sh(&format!("{conversion}; commit"));
        for root in ["", "sub"] {
            project.workspace = Workspace::open(&project.path(root), &project.data).unwrap();
            project.undo(&[&project.command("rm sub/f")]).unwrap();
            assert_eq!(project.read("sub/f"), "a\r\n$Id: x $\n", "{conversion}");
        }
    }
}

#[test]
fn a_blob_that_is_gone_makes_undo_refuse() {
    let project = Project::new("echo a > a; commit");
    assert_refused(project.undo(&[&project.command("rm -rf .git; echo x > a")]), "a was never copied");
}

#[test]
fn a_subfolder_or_linked_worktree_is_tracked_alone_under_its_repositorys_rules() {
    let setup = "mkdir front back; echo a > front/a; echo b > back/b; echo '*.log' > .gitignore; commit
                 git worktree add -q ../linked";
    for top in [".", "../linked"] {
        let mut project = Project::new(setup);
        project.workspace = Workspace::open(&project.path(top).join("front"), &project.data).unwrap();
        let changes = project.command(&format!("cd {top}; echo x | tee front/a front/x.log back/b"));
        assert_eq!(summary(&changes), "~a");
        project.undo(&[&changes]).unwrap();
        assert_eq!(["front/a", "back/b"].map(|name| project.read(&format!("{top}/{name}"))), ["a\n", "x\n"]);
    }
}

#[test]
fn a_workspace_that_an_outer_repository_ignores_is_tracked_all_the_same() {
    let project = Project::new("cd ..; git init -q; echo '*' > .gitignore");
    assert_eq!(summary(&project.command("echo x > a")), "+a");
}

#[test]
fn the_data_folder_and_special_files_are_left_out() {
    let mut project = Project::new(FILES);
    project.workspace = Workspace::open(&project.root, &project.path("d/data")).unwrap();
    assert_eq!(summary(&project.command("mkfifo pipe d/.gitignore; echo x > a; touch d/data/db")), "~a");
}

#[test]
fn applied_changes_are_not_credited_to_an_overlapping_command() {
    let project = Project::new("printf '%s\\n' 1 2 3 4 5 > f");
    let (early, other_process) = (project.workspace.mark().unwrap(), project.reopen());
    project.sh("echo command >> f");
    let late = project.workspace.mark().unwrap();
    other_process.apply(&project.plan_edit("f", "1", "tool").unwrap().changes).unwrap();
    project.edit("new", "", "tool");
    assert_eq!(project.workspace.changes_since(&late, SystemTime::now()).unwrap(), []);
    project.sh("echo more >> f");

    let changes = project.workspace.changes_since(&early, SystemTime::now()).unwrap();
    assert_eq!(summary(&changes), "~f ~f");
    project.undo(&[&changes]).unwrap();
    assert_eq!([project.read("f"), project.read("new")], ["tool\n2\n3\n4\n5\n", "tool"]);
}
