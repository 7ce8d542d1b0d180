//! A path means where it leads, and keeps that meaning.

use sprag_workspace::{ApplyError, Workspace};

use crate::project::{Project, assert_refused};

#[test]
fn a_path_is_named_for_where_it_leads() {
    let project = Project::new(
        "mkdir d ../out; ln -s ../out box; ln -s ../out/new dangling; ln -s \"$PWD/d\" inward; ln -s loop loop",
    );
    let out = project.root.with_file_name("out").display().to_string();
    for (path, name) in [
        ("./d//x", "d/x".to_owned()),
        ("d/..", ".".to_owned()),
        ("inward/x", "d/x".to_owned()),
        (project.path("d").to_str().unwrap(), "d".to_owned()),
        ("box/../root/d", "d".to_owned()),
        ("box/new", format!("{out}/new")),
        ("dangling", format!("{out}/new")),
        ("missing/../box/x", format!("{out}/x")),
        ("../root2", format!("{}2", project.root.display())),
    ] {
        let located = project.workspace.resolve(path).unwrap();
        assert_eq!((located.name(), located.is_inside()), (&*name, !name.starts_with('/')), "{path}");
    }
    assert_refused(project.workspace.resolve("loop"), "symbolic links");
    assert_refused(project.workspace.resolve("a\0b"), "cannot use");
    assert_refused(Workspace::open(&project.path("missing"), &project.data), "does not exist");
}

#[test]
fn only_regular_files_are_opened_or_edited() {
    let project = Project::new("mkfifo pipe; mkdir d");
    for (path, words) in [("pipe", "not a regular"), ("/dev/null", "not a regular"), ("d", "folder"), (".", "folder")] {
        assert_refused(project.workspace.open_file(&project.workspace.resolve(path).unwrap()), words);
        assert_refused(project.plan_write(path, "x"), words);
    }
}

#[test]
fn a_symlink_swapped_in_later_is_not_followed() {
    for swap in ["rm -r d; ln -s ../out d", "rm d/f; ln -s ../../out/f d/f"] {
        let project = Project::new("mkdir d ../out; echo a > d/f; echo a > ../out/f");
        let located = project.workspace.resolve("d/f").unwrap();
        let plan = project.plan_edit("d/f", "a", "b").unwrap();
        project.sh(swap);
        assert!(project.workspace.open_file(&located).is_err());
        assert!(project.workspace.plan_write(&located, "b", &Default::default()).is_err());
        assert!(matches!(project.workspace.apply(&plan.changes), Err(ApplyError::Conflict { .. })));
        assert_eq!(project.read("../out/f"), "a\n");
    }
}

#[test]
fn gits_and_sprags_own_files_are_not_written() {
    let project = Project::new("mkdir -p .git real sub; ln -s .git alias; ln -s ../real sub/.git");
    for path in [".git/config", "x/.GIT/hooks/pre-commit", "x/.git", "alias/config", "sub/.git/config", "../data/x"] {
        assert_refused(project.plan_write(path, "x"), "belongs to git or to Sprag");
    }
    assert!(project.plan_write(".github/x", "x").is_ok());

    let checkout = project.data.join("checkout");
    std::fs::create_dir(&checkout).unwrap();
    let inner = Workspace::open(&checkout, &project.data).unwrap();
    let write = |path| inner.plan_write(&inner.resolve(path).unwrap(), "x", &Default::default());
    assert!(write("x").is_ok() && write("../x").is_err());
}

#[test]
fn changes_through_a_symlink_keep_the_link_and_the_mode() {
    let project = Project::new("echo one > run.sh; chmod 755 run.sh; ln -s run.sh link");
    let check = |content: &str| {
        assert_eq!((project.read("run.sh"), project.mode("run.sh")), (content.into(), 0o755));
        assert!(project.path("link").is_symlink());
    };
    let edit = project.edit("link", "one", "two");
    check("two\n");
    let write = project.apply(project.plan_write("link", "three\n"));
    check("three\n");
    let patch = project.apply(project.plan_patch("*** Update File: link\n-three\n+four"));
    check("four\n");
    project.undo(&[&edit, &write, &patch]).unwrap();
    check("one\n");
}

#[test]
fn a_path_that_means_a_folder_or_a_home_is_not_taken_for_a_new_file() {
    let project = Project::new("echo a > a; mkdir '~real'");
    for (path, words) in [
        ("new/", "such as new/NAME"),
        ("new/.", "such as new/NAME"),
        ("~", "absolute path"),
        ("~/x", "absolute path, or ./~/x"),
        ("~someone/x", "absolute path"),
    ] {
        assert_refused(project.plan_write(path, "x"), words);
        assert_refused(project.plan_edit(path, "", "x"), words);
        assert_refused(project.plan_patch(&format!("*** Add File: {path}\n+x")), words);
        assert_refused(project.plan_patch(&format!("*** Update File: a\n*** Move to: {path}\n-a\n+b")), words);
    }
    for path in ["./~/x", "~draft", "~real/x", "d/~/x"] {
        assert!(project.plan_write(path, "x").is_ok(), "{path}");
    }
    assert_eq!(project.workspace.resolve("d/").unwrap().name(), "d");
}

#[test]
fn a_tilde_is_the_home_folder_if_there_is_one() {
    let mut project = Project::new("mkdir ../home; echo a > ../home/a; ln -s a ../home/link; ln -s elsewhere '~'");
    let home = project.root.with_file_name("home");
    project.workspace = project.reopen().with_home(Some(&home));
    for (path, wanted) in [("~", home.clone()), ("~//x", home.join("x")), ("~/link", home.join("a"))] {
        assert_eq!(project.workspace.resolve(path).unwrap().name(), wanted.to_str().unwrap());
    }
    project.apply(project.plan_patch("*** Update File: ~/a\n*** Move to: ~/b\n-a\n+b"));
    assert_eq!(project.read("../home/b"), "b\n");
    assert_refused(project.plan_patch("*** Delete File: ~"), "folder");
    assert_refused(project.plan_write("~someone/x", "x"), "absolute path");
}
