//! An edit or a write changes the bytes asked for and no others.

use bstr::ByteSlice;
use sprag_core::ContentId;
use sprag_workspace::{Patch, SeenFiles};

use crate::project::{Project, assert_refused};

fn check(cases: &[(&[u8], &str, &str, &[u8])], is_loose: bool) {
    let project = Project::new("");
    for &(file, old, new, wanted) in cases {
        project.write("f", file);
        let plan = project.plan_edit("f", old, new).unwrap_or_else(|error| panic!("{old:?}: {error}"));
        assert_eq!(project.read("f"), file, "planning wrote");
        assert_eq!(plan.note.is_some(), is_loose, "{old:?}");
        project.apply(Ok(plan));
        assert_eq!(project.read("f"), wanted.as_bstr(), "{old:?}");
    }
}

#[test]
fn an_exact_edit_keeps_every_other_byte() {
    let cases: &[(&[u8], _, _, &[u8])] = &[
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "a", "a\nx", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nB\nc\n", b"a\r\nB\nc\r\nd\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\nb\n", "a\r\nb", "c", b"c\n"),
        (b"\xef\xbb\xbfone\ntwo", "one", "1", b"\xef\xbb\xbf1\ntwo"),
        (b"\xef\xbb\xbfone\ntwo", "\u{feff}one", "\u{feff}1", b"\xef\xbb\xbf1\ntwo"),
        (b"x=1\n//caf\xe9\n", "x=1", "x=2", b"x=2\n//caf\xe9\n"),
        (b"a\n", "a", "$1 \\n &", b"$1 \\n &\n"),
        (b"", "", "new", b"new"),
    ];
    check(cases, false);
}

#[test]
fn a_loose_edit_takes_the_files_indentation_and_says_so() {
    let cases: &[(&[u8], _, _, &[u8])] = &[
        (b"if a:\n\tb()\n\tc()\n", "    b()", "    d()", b"if a:\n\td()\n\tc()\n"),
        (b"if a:\r\n\tb()\r\n", "    b()\n", "    if x:\n        b()\n", b"if a:\r\n\tif x:\r\n\t\tb()\r\n"),
        (
            b"    if a:\n        b()\n",
            "if a:\n  b()",
            "if a:\n  if c:\n    b()",
            b"    if a:\n        if c:\n            b()\n",
        ),
        (b"a  \nb\nc", "a\nb", "a\nB", b"a  \nB\nc"),
        (b"a\n\tb", "  b\n", "  c\n", b"a\n\tc"),
        (b"a\n\tb\nc\n", "  b\n", "", b"a\nc\n"),
        (b"caf\xe9\nold\n", "caf\u{fffd}\nold", "caf\u{fffd}\nnew", b"caf\xe9\nnew\n"),
        (
            "a \u{2014}\u{a0}b  \nsay(\"x\")\n".as_bytes(),
            "say(\u{201c}x\u{201d})",
            "say(1)",
            "a \u{2014}\u{a0}b  \nsay(1)\n".as_bytes(),
        ),
    ];
    check(cases, true);
}

#[test]
fn an_edit_that_names_no_single_place_is_refused() {
    let cases: &[(&[u8], _, _, _)] = &[
        (b"x = 1\nx = 1\n", "x = 1", "x = 2", "lines [1, 2]"),
        (b"aaa", "aa", "b", "more than once"),
        (b"a\r\nb\na\nb\n", "a\nb", "c", "more than once"),
        (b"\tb()\n\t\tb()\n", "    b()", "    d()", "more than once"),
        (b"if a:\n\tb()\nc()\n", "  b()\n  c()", "  d()", "indentation"),
        (b"caf\xe9 old\n", "caf\u{fffd} old", "caf\u{fffd} new", "encoding"),
        (b"a\n", "b", "c", "not found"),
        (b"a\n\n", "  ", "c", "not found"),
        (b"a\n", "a", "a", "the same"),
        (b"a\n", "", "b", "already exists"),
    ];
    let project = Project::new("");
    for &(file, old, new, words) in cases {
        project.write("f", file);
        assert_refused(project.plan_edit("f", old, new), words);
    }
    assert_refused(project.plan_edit("missing", "a", "b"), "does not exist");
}

#[test]
fn replace_all_changes_every_place_within_the_size_limit() {
    let project = Project::with_file(b"x\r\nx x\r\n");
    let file = project.workspace.resolve("f").unwrap();
    assert_refused(project.workspace.plan_edit(&file, "x", &"y".repeat(6 << 20), true, &SeenFiles::new()), "too large");
    project.apply(project.workspace.plan_edit(&file, "x", "xx", true, &SeenFiles::new()));
    assert_eq!(project.read("f"), "xx\r\nxx xx\r\n");
}

#[test]
fn random_edits_agree_with_plain_replacement_apart_from_line_endings() {
    let project = Project::new("");
    let mut random = fastrand::Rng::with_seed(7);
    let mut text = |most| -> String {
        (0..random.usize(1..most)).map(|_| ["a", "b", " ", "\t", "é", "\n", "\r\n"][random.usize(..7)]).collect()
    };
    let mut exact = 0;
    for _ in 0..400 {
        let (file, old, new) = (text(20), text(4).replace('\r', ""), text(6).replace('\r', ""));
        project.write("f", &file);
        let Ok(plan) = project.plan_edit("f", &old, &new) else { continue };
        if plan.note.is_none() {
            exact += 1;
            project.apply(Ok(plan));
            let wanted = file.replace('\r', "").replacen(&old, &new, 1);
            assert_eq!(project.read("f").to_string().replace("\r\n", "\n"), wanted, "{file:?} {old:?} {new:?}");
        }
    }
    assert!(exact > 30);
}

#[test]
fn a_write_keeps_the_mode_bom_and_line_endings() {
    let project = Project::with_file(b"\xef\xbb\xbfa\r\nb\nc\r\n");
    project.sh("chmod 750 f; : > plain");
    project.apply(project.plan_write("f", "a\nb\nc\nd\n"));
    assert_eq!((project.read("f"), project.mode("f")), (b"\xef\xbb\xbfa\r\nb\nc\r\nd\r\n".into(), 0o750));
    assert!(project.plan_write("f", "a\nb\nc\nd\n").unwrap().changes.is_empty());

    project.edit("deep/er/new", "", "x");
    assert_eq!((project.read("deep/er/new"), project.mode("deep/er/new")), ("x".into(), project.mode("plain")));
}

#[test]
fn no_tool_replaces_changes_that_the_model_has_not_seen() {
    let project = Project::with_file(b"  mine\n");
    let (workspace, file) = (&project.workspace, project.workspace.resolve("f").unwrap());
    let plans = |seen: &[u8]| {
        let seen = SeenFiles::from([("f".into(), ContentId::of(seen))]);
        let patch = |body| Patch::parse(&format!("*** Begin Patch\n{body}\n*** End Patch")).unwrap();
        assert!(workspace.plan_edit(&file, "mine", "ours", false, &seen).is_ok());
        [
            workspace.plan_write(&file, "new", &seen),
            workspace.plan_edit(&file, "mine", "new", true, &seen),
            workspace.plan_edit(&file, "\tmine", "\tnew", false, &seen),
            workspace.plan_patch(&patch("*** Delete File: f\n*** Add File: f\n+new"), &seen),
            workspace.plan_patch(&patch("*** Update File: f\n*** Move to: g"), &seen),
        ]
    };
    plans(b"older").into_iter().for_each(|plan| assert_refused(plan, "changed since it was read"));
    plans(b"  mine\n").into_iter().for_each(|plan| assert!(!plan.unwrap().changes.is_empty()));
}

#[test]
fn utf16_stays_utf16_through_every_tool_and_through_undo() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let encode = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
        let project = Project::with_file(&encode("a=1\r\n😀\r\nend"));
        let edit = project.edit("f", "a=1", "a=é\nb=2");
        assert_eq!(project.read("f"), encode("a=é\r\nb=2\r\n😀\r\nend"));
        assert!(project.workspace.diff(&edit).contains("-a=1\r\n+a=é\r\n"));
        assert_eq!(project.workspace.text_of(&edit[0].before).unwrap(), "a=1\r\n😀\r\nend");
        project.apply(project.plan_patch("*** Update File: f\n-end\n+終"));
        project.undo(&[&edit]).unwrap();
        assert_eq!(project.read("f"), encode("a=1\r\n😀\r\n終"));
        project.apply(project.plan_write("f", "new\n"));
        assert_eq!(project.read("f"), encode("new\r\n"));
        project.apply(project.plan_patch("*** Delete File: f\n*** Add File: f\n+again"));
        assert_eq!(project.read("f"), encode("again\n"));
    }
}

#[test]
fn an_edit_neither_mixes_encodings_nor_splits_a_character() {
    // `表` in Shift-JIS, whose second byte is a backslash.
    let shift_jis = b"; \x95\x5c\nlimit=5\n";
    let cases: &[(&[u8], _, _, _)] = &[
        (shift_jis, "limit=5", "; 上限\nlimit=9", "mix encodings"),
        (shift_jis, "\\", "/", "damage a character"),
        (b"caf\xe9\nold\n", "old", "thé", "mix encodings"),
        (b"a\0b\0", "a", "xy", "binary"),
        (b"\xff\xfea\0\0\xd8b\0", "a", "c", "damaged UTF-16"),
    ];
    let project = Project::new("");
    for &(file, old, new, words) in cases {
        project.write("f", file);
        assert_refused(project.plan_edit("f", old, new), words);
        assert!(project.plan_patch("*** Update File: f\n*** Move to: g").is_ok());
    }
    project.write("f", shift_jis);
    assert_refused(project.plan_write("f", "; \u{fffd}\\\nlimit=9\n"), "mix encodings");
    assert_refused(project.plan_patch("*** Update File: f\n limit=5\n+; 上限"), "mix encodings");
    project.edit("f", "5", "9");
    assert_eq!(project.read("f"), b"; \x95\x5c\nlimit=9\n".as_bstr());
}

#[test]
fn a_read_only_file_is_written_only_by_someone_who_may() {
    let project = Project::new("echo a > f; chmod 444 f");
    let may_write = std::fs::File::options().write(true).open(project.path("f")).is_ok();
    assert_eq!(project.plan_edit("f", "a", "b").is_ok(), may_write);
}
