//! Undo takes back the agent's work and never the user's.

use sprag_core::ContentId;
use sprag_workspace::UndoError;

use crate::project::{Project, assert_refused, summary};

const LINES: &str = "printf '%s\\n' 1 2 3 4 5 6 7 8 9 > f";

#[test]
fn undo_and_redo_keep_what_the_user_did_between_and_since() {
    let project = Project::with_file(b"1\r\n2\n3\n4\n5\xe9\n6\n7\n8\n9");
    let first = project.edit("f", "1", "agent");
    project.edit("f", "4", "between");
    let second = project.edit("f", "7", "again");
    project.edit("f", "9", "since");
    project.sh("chmod 700 f; echo mine > other");

    let undone = project.undo(&[&first, &second]).unwrap();
    assert_eq!((project.read("f"), project.mode("f")), (b"1\r\n2\n3\nbetween\n5\xe9\n6\n7\n8\nsince".into(), 0o700));
    project.edit("f", "since", "later");
    project.undo(&[&undone]).unwrap();
    assert_eq!(project.read("f"), &b"agent\r\n2\n3\nbetween\n5\xe9\n6\nagain\n8\nlater"[..]);
    assert_eq!(project.read("other"), "mine\n");
}

#[test]
fn an_overlap_is_a_conflict_that_names_the_file() {
    for (agent, user, path) in [
        ("echo agent >> f", "sed s/agent/mine/ f > t; mv t f", "f"),
        ("echo agent >> f", "rm f", "f"),
        ("echo agent > new", "echo mine >> new", "new"),
        ("rm f", "echo mine > f", "f"),
        ("rm f", "mkdir f; echo mine > f/x", "f"),
        ("rm -r d", "echo mine > d", "d/x"),
        ("printf '\\000' >> f", "(echo 0; cat f) > t; mv t f", "f"),
    ] {
        let project = Project::new(&format!("{LINES}; mkdir d; echo x > d/x"));
        let changes = project.command(&format!("{agent}; echo also > bystander"));
        project.sh(user);
        let result = project.undo(&[&changes]);
        assert!(matches!(&result, Err(UndoError::Conflict { paths }) if *paths == [path]), "{user}: {result:?}");
        assert_refused(result, "take your own change back");
    }
}

#[test]
fn what_the_user_already_took_back_needs_no_undo() {
    let project = Project::new(LINES);
    let changes = project.command("echo x >> f; echo y > new");
    project.sh(&format!("{LINES}; rm new"));
    assert_eq!(project.undo(&[&changes]).unwrap(), []);
}

#[test]
fn lost_contents_are_not_taken_for_a_file_that_never_was() {
    let project = Project::new(LINES);
    let changes = project.edit("f", "1", "agent");
    project.sh("rm -r ../data");
    assert!(matches!(project.undo(&[&changes]), Err(UndoError::Unkept { paths, .. }) if paths == ["f"]));
    assert_refused(project.undo(&[&changes]), "the copy of f is no longer kept");
    assert!(project.read("f").starts_with(b"agent"));
}

#[test]
fn a_huge_file_is_never_copied_and_blocks_undo_only_if_its_contents_are_needed() {
    let grow = |name| format!("dd if=/dev/null of={name} bs=1048576 seek=5000");
    let project = Project::new(&format!("{LINES}; {}", grow("old")));
    let created = project.command(&format!("echo x >> f; {}", grow("new")));
    let appended = project.command("echo x >> new");
    assert_eq!((summary(&created), summary(&appended)), ("~f +new".into(), "~new".into()));
    assert_eq!(project.plan_undo(&[&created, &appended]).unwrap().too_large, ["new"]);
    assert_eq!(summary(&project.undo(&[&created, &appended]).unwrap()), "~f");
    assert_eq!(project.kept("contents").len(), 2);
    assert!(project.plan_undo(&[&created, &appended, &project.command("rm new")]).unwrap().too_large.is_empty());

    assert_refused(project.plan_write("old", "x"), "too large");
    assert_refused(project.undo(&[&project.command("echo x >> old")]), "old is too large to keep");
    assert_refused(project.undo(&[&project.command("rm old")]), "old was never copied");
}

#[test]
fn changes_to_neighbouring_lines_merge_unless_their_place_is_in_doubt() {
    // A space stands for a line ending.
    for (original, agent, user, wanted) in [
        ("1 2 3 4 ", "1 A 3 4 ", "1 A U 4 ", Some("1 2 U 4 ")),
        ("1 2 3 4 ", "1 A 3 A ", "U A V A ", Some("U 2 V 4 ")),
        ("1 2 3", "1 A 3", "1 A U", Some("1 2 U")),
        ("1 2 3 ", "1 A 3 ", "1 A ", Some("1 2 ")),
        ("1 2 3 ", "1 A 3 ", "1 U A V 3 ", Some("1 U 2 V 3 ")),
        ("1 2 ", "1 A 2 ", "1 A U 2 ", Some("1 U 2 ")),
        ("1 2 3 ", "1 3 ", "1 U ", Some("1 2 U ")),
        ("1 2 3 4 ", "A 2 B 4 ", "1 2 B U ", Some("1 2 3 U ")),
        ("1 2 3 ", "1 3 ", "1 U 3 ", None),
        ("1 2 3 ", "1 3 ", "1 U V ", None),
        ("1 2 3 ", "A B 3 ", "A U B 3 ", None),
        ("1 x 2 ", "1 x x 2 ", "1 U x 2 ", None),
        ("1 x 2 ", "1 x x 2 ", "1 x U 2 ", None),
        ("1 2", "1 A ", "1 A U ", None),
    ] {
        let lines = |text: &str| text.replace(' ', "\n");
        let project = Project::with_file(lines(original).as_bytes());
        let changes = project.apply(project.plan_write("f", &lines(agent)));
        project.write("f", lines(user));
        let undone = project.undo(&[&changes]);
        assert_eq!(undone.is_ok(), wanted.is_some(), "{agent}, then {user}");
        assert_eq!(project.read("f"), lines(wanted.unwrap_or(user)), "{agent}, then {user}");
    }
}

#[test]
fn a_file_moved_in_and_rewritten_can_be_had_back_after_undo() {
    let project = Project::new("echo ig/ > .gitignore; mkdir ig; echo a > ig/p");
    let changes = project.command("mv ig/p p; sed s/a/b/ p > t; mv t p");
    let undone = project.undo(&[&changes]).unwrap();
    assert_eq!(summary(&undone), "-p");
    assert_eq!(project.read(&format!("../data/contents/{}", ContentId::of(b"b\n").0)), "b\n");
    project.undo(&[&undone]).unwrap();
    assert_eq!(project.read("p"), "b\n");
}
