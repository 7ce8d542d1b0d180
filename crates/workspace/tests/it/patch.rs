//! Patches land whole, in the right place, or not at all.

use bstr::ByteSlice;
use sprag_workspace::Patch;

use crate::project::{Project, assert_refused, summary};

#[test]
fn hunks_land_where_their_context_says() {
    let cases: &[(&[u8], _, &[u8])] = &[
        (b"a\nb", "@@\n-a\n+x", b"x\nb"),
        (b"a\r\nb", "-b\n+x\n+y", b"a\r\nx\r\ny"),
        (b"a\nb", "@@\n+c", b"a\nb\nc"),
        (b"", "@@\n+a", b"a\n"),
        (b"\xef\xbb\xbfa\r\nb\n\xe9\r\n", "-a\n+x\n b", b"\xef\xbb\xbfx\r\nb\n\xe9\r\n"),
        (b"fn a_b() {\n1\nfn a() {\n1\n", "@@ fn a\n-1\n+2", b"fn a_b() {\n1\nfn a() {\n2\n"),
        (b"A\n f\n 1\nB\n f\n 1\n", "@@ B\n@@  f\n- 1\n+ 2", b"A\n f\n 1\nB\n f\n 2\n"),
        (b"f\n1\n2\n", "@@ f\n f\n-1\n+x\n@@ f\n-2\n+y", b"f\nx\ny\n"),
        (b"f\n1\n", "@@ f\n+0", b"f\n0\n1\n"),
        (b"x\ny\nx\n", "-x\n+z\n*** End of File", b"x\ny\nz\n"),
        (b"x\ny\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", b"1\ny\n2\n"),
        (b"a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c\n", b"a\n\nc\n"),
        (b"if a:  \n\tb()\n", " if a:\n-    b()\n+    c()", b"if a:  \n\tc()\n"),
        (b"a\n", "*** Move to: f\n-a\n+b", b"b\n"),
        (b"a\n", "*** Move to: ./f\n-a\n+b", b"b\n"),
        (b"a\n", "-a\n+b\n*** Update File: ./f\n-b\n+c", b"c\n"),
    ];
    let project = Project::new("");
    for &(file, hunks, wanted) in cases {
        project.write("f", file);
        project.apply(project.plan_patch(&format!("*** Update File: f\n{hunks}")));
        assert_eq!(project.read("f"), wanted.as_bstr(), "{hunks}");
    }
}

#[test]
fn a_patch_adds_moves_and_deletes() {
    let project = Project::new("mkdir old; echo a > old/run; chmod 755 old/run; echo t > target; ln -s target link");
    let text = "```\r\n*** Begin Patch\r\n*** Add File: né w\r\n+hi\r\n*** Update File: old/run\r\n\
                *** Move to: new/run\r\n*** Delete File: link\r\n*** End Patch\r\n```";
    let patch = Patch::parse(text).unwrap();
    assert_eq!(patch.paths(), ["né w", "old/run", "new/run", "link"]);
    assert_eq!(
        summary(&project.apply(project.workspace.plan_patch(&patch, &Default::default()))),
        "-link +new/run +né w -old/run"
    );
    assert_eq!((project.read("né w"), project.mode("new/run")), ("hi\n".into(), 0o755));
    assert!(project.path("target").exists() && !project.path("old").exists());
}

#[test]
fn a_file_and_a_folder_can_trade_places() {
    let project = Project::new("echo 1 > a; mkdir -p b/empty; echo 2 > b/x");
    let before = project.tree();
    let patch = "*** Delete File: a\n*** Add File: a/x\n+3\n*** Delete File: b/x\n*** Add File: b\n+4";
    let changes = project.apply(project.plan_patch(patch));
    project.workspace.apply(&changes).unwrap();
    assert_eq!([project.read("a/x"), project.read("b")], ["3\n", "4\n"]);
    project.undo(&[&changes]).unwrap();
    assert_eq!(project.tree(), before);
}

#[test]
fn a_patch_with_any_fault_is_refused() {
    let project = Project::new("printf 'x\\nx\\n' > f; echo keep > e; ln -s e link; ln -s nowhere dangling; mkdir d");
    for (section, words) in [
        ("*** Add File: e\n+x", "already exists"),
        ("*** Add File: link\n+x", "already exists"),
        ("*** Add File: dangling\n+x", "already exists"),
        ("*** Add File: e/x\n+x", "in the way"),
        ("*** Add File: fine/x\n+x", "in the way"),
        ("*** Add File: .git/config\n+x", "belongs to git"),
        ("*** Update File: f\n*** Move to: e", "already exists"),
        ("*** Update File: link\n*** Move to: moved", "symlink"),
        ("*** Update File: f\n-x\n+y", "more than once"),
        ("*** Update File: f\n@@ nowhere\n-x\n+y", "\"nowhere\" was not found"),
        ("*** Update File: missing\n-x", "does not exist"),
        ("*** Delete File: missing", "does not exist"),
        ("*** Delete File: d", "is a folder"),
        ("*** Update File: f\néx", "line 5 of the patch"),
        ("*** Update File: f", "an update needs"),
        ("*** Add File:\n+x", "path is missing"),
        ("*** Add File: g\nx", "starts with `+`"),
    ] {
        assert_refused(project.plan_patch(&format!("*** Add File: fine\n+x\n{section}")), words);
    }
    assert_refused(Patch::parse("*** Begin Patch\n*** Add File: cut\n+x"), "End Patch");
    assert_refused(Patch::parse("--- a/f\n+++ b/f"), "Begin Patch");
    assert_refused(project.plan_patch(""), "names no file");
    assert_refused(project.plan_patch(&"+".repeat(5 << 20)), "too large");
}

#[test]
fn a_small_patch_cannot_take_unbounded_time_or_memory() {
    let (indent, long_line) = (" ".repeat(200_000), "x".repeat(1 << 20));
    for (file, hunks, words) in [
        (format!("{long_line}\n"), "@@\n+y\n".repeat(600), "too many hunks"),
        (format!("{long_line}\n"), "@@ x\n".repeat(600) + "+y", "too many hunks"),
        (format!("{indent}a\n"), "-a\n".to_owned() + &"+b\n".repeat(200_000), "copy it exactly"),
        (format!("a\n{indent}b\n"), format!("-a\n- b\n+{indent}c"), "copy it exactly"),
    ] {
        let project = Project::with_file(file.as_bytes());
        assert_refused(project.plan_patch(&format!("*** Update File: f\n{hunks}")), words);
    }
}
