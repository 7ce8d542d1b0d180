//! The gate and history: nothing on origin is discarded, and no fix is lost.

use serde_json::json;

use crate::gated::{FIX, Gated, RESOLVE, done, open, pausing, testing};
use crate::model::{bash, write};

fn holds(gated: &Gated, commit: &str) -> bool {
    gated.at_origin(&["rev-list", "topic"]).contains(commit)
}

/// Its first run has delivered `a`, and a fix that adds `fixed`.
async fn fixed_once() -> Gated {
    let gated = Gated::new(testing("test -f fixed")).await;
    gated.model.on(FIX, [write("fixed", "yes\n"), done()]);
    gated.change("a", "new\n");
    gated.push().await;
    gated.reach("passed").await;
    gated
}

#[tokio::test]
async fn the_branch_is_rebased_and_its_own_delivery_is_rebased_again() {
    let gated = Gated::new(testing("true")).await;
    for (ours, theirs) in [("a", "main-1"), ("b", "main-2")] {
        gated.change(ours, "new\n");
        gated.elsewhere("main", theirs, "x");
        gated.push().await;
        gated.reach("passed").await;
    }
    assert_eq!(gated.delivered_files(), ["a", "b", "main-1", "main-2"]);
    assert_eq!(gated.at_origin(&["rev-parse", "topic~2"]), gated.delivered("main").unwrap());
}

#[tokio::test]
async fn a_commit_that_reaches_origin_mid_run_is_kept_and_checked() {
    let gated = Gated::new(testing(&pausing("test"))).await;
    gated.change("a", "new\n");
    gated.push().await;
    gated.wait_outside("test").await;
    let theirs = gated.elsewhere("topic", "theirs", "x");
    gated.elsewhere("main", "main-1", "x");
    gated.put("../test.go", "");
    gated.reach("passed").await;
    assert!(holds(&gated, &theirs));
    assert_eq!(gated.delivered_files(), ["a", "main-1", "theirs"]);
    assert_eq!(gated.outside("test").unwrap(), "x\nx\n");

    // Nor does a forced push take it away.
    gated.git(&["commit", "-q", "--amend", "-m", "reworded"]);
    assert_eq!(gated.push_with(&["-f", "-o", "wait", "sprag", "topic"]).await.code, 0);
    assert!(holds(&gated, &theirs));
}

#[tokio::test]
async fn a_conflict_goes_to_the_fixer() {
    let gated = Gated::new(testing("true")).await;
    gated.model.on(RESOLVE, [bash("echo both > README.md"), done()]);
    gated.change("README.md", "ours\n");
    gated.elsewhere("main", "README.md", "theirs\n");
    gated.push().await;
    gated.reach("passed").await;
    assert_eq!(gated.at_origin(&["show", "topic:README.md"]), "both");
    assert_eq!(gated.at_origin(&["rev-parse", "topic~"]), gated.delivered("main").unwrap());
}

#[tokio::test]
async fn a_conflict_with_origins_branch_cannot_be_waved_through() {
    for fixer in [done(), bash("git rebase --abort"), bash("git rebase --skip")] {
        let gated = Gated::new(json!({"auto_fix": {"rebase": 1}})).await;
        gated.model.on(RESOLVE, [fixer, done()]);
        gated.change("README.md", "ours\n");
        let theirs = gated.elsewhere("topic", "README.md", "theirs\n");
        gated.push().await;
        assert!(open(&gated.reach("waiting").await).contains(&"rebase-1"));
        assert!(gated.sprag(&["gate", "respond", "approve"]).await.stderr.contains("discard"));
        gated.gate(&["respond", "abort"]).await;
        gated.reach("cancelled").await;
        assert_eq!(gated.delivered("topic"), Some(theirs));
    }
}

#[tokio::test]
async fn a_fix_outlives_a_push_that_lacks_it() {
    let gated = fixed_once().await;
    let fix = gated.delivered("topic").unwrap();
    gated.git(&["fetch", "-q", "origin"]);
    gated.change("b", "more\n");
    gated.push().await;
    gated.reach("passed").await;
    assert!(holds(&gated, &fix));

    gated.put("b", "amended\n");
    gated.git(&["commit", "-qa", "--amend", "--no-edit"]);
    assert_eq!(gated.push_with(&["sprag", "topic"]).await.code, 1, "rewriting delivered work needs force");
    assert_eq!(gated.push_with(&["-f", "-o", "wait", "sprag", "topic"]).await.code, 0);
    assert_eq!((gated.at_origin(&["show", "topic:b"]), gated.delivered_files().len()), ("amended".into(), 3));
    assert_eq!(gated.asked(FIX).len(), 1);
}

#[tokio::test]
async fn sync_brings_fixes_home_and_keeps_local_work() {
    let gated = fixed_once().await;
    gated.put("a", "unsaved\n");
    assert!(gated.sprag(&["gate", "sync"]).await.stderr.contains("uncommitted"));
    assert_eq!((gated.file("a").unwrap(), gated.file("fixed")), ("unsaved\n".into(), None));
    gated.commit();
    gated.gate(&["sync"]).await;
    assert_eq!(gated.git(&["rev-parse", "HEAD~"]).trim(), gated.delivered("topic").unwrap());
    assert_eq!(gated.file("a").unwrap(), "unsaved\n");
    gated.push().await;
    gated.reach("passed").await;
    assert_eq!(gated.delivered("topic"), Some(gated.head()));
}

#[tokio::test]
async fn a_sync_that_conflicts_changes_nothing() {
    let gated = fixed_once().await;
    let head = gated.change("fixed", "my own way\n");
    assert_eq!(gated.sprag(&["gate", "sync"]).await.code, 1);
    assert_eq!((gated.head(), gated.git(&["status", "--short", "--branch"])), (head, "## topic\n".into()));
}

#[tokio::test]
async fn undelivered_fixes_survive_a_rerun_and_an_eject() {
    let gated =
        Gated::new(json!({"commands": {"test": "test -f fixed", "lint": "false"}, "auto_fix": {"lint": 0}})).await;
    gated.model.on(FIX, [write("fixed", "yes\n"), done()]);
    gated.change("a", "new\n");
    gated.push().await;
    let first = gated.reach("waiting").await;
    gated.gate(&["rerun"]).await;
    let second = gated.reach("waiting").await;
    assert_eq!((&second["id"], &second["head"], gated.asked(FIX).len()), (&json!(2), &first["head"], 1));
    gated.gate(&["eject"]).await;
    assert!(gated.git(&["for-each-ref", "refs/sprag"]).contains(first["head"].as_str().unwrap()));
}

#[tokio::test]
async fn the_default_branch_and_an_empty_origin_are_delivered_to() {
    let gated = Gated::new(testing("true")).await;
    gated.git(&["checkout", "-q", "main"]);
    gated.change("a", "new\n");
    let theirs = gated.elsewhere("main", "theirs", "x");
    assert_eq!(gated.push_with(&["-o", "wait", "sprag", "main"]).await.code, 0);
    assert_eq!(gated.at_origin(&["rev-parse", "main~"]), theirs);

    gated.at_origin(&["update-ref", "-d", "refs/heads/main"]);
    assert_eq!(gated.push_with(&["-o", "wait", "sprag", "main:first"]).await.code, 0);
    assert_eq!(gated.delivered("first"), Some(gated.head()));
}

#[tokio::test]
async fn skipping_the_rebase_does_not_rewind_the_default_branch() {
    let gated = Gated::new(testing("true")).await;
    gated.change("a", "new\n");
    let theirs = gated.elsewhere("main", "theirs", "x");
    assert_eq!(gated.push_with(&["-o", "wait", "-o", "skip=rebase", "sprag", "topic:main"]).await.code, 0);
    assert_eq!(gated.at_origin(&["rev-parse", "main~"]), theirs);
}

#[tokio::test]
async fn a_conflict_on_the_default_branch_cannot_be_waved_through() {
    let gated = Gated::new(json!({"auto_fix": {"rebase": 0}})).await;
    gated.change("README.md", "ours\n");
    gated.elsewhere("main", "README.md", "theirs\n");
    assert_eq!(gated.push_with(&["-o", "wait", "sprag", "topic:main"]).await.code, 1);
    assert!(gated.sprag(&["gate", "respond", "--branch", "main", "skip"]).await.stderr.contains("discard"));
}

#[tokio::test]
async fn a_fixer_cannot_skip_one_commit_of_several() {
    let gated = Gated::new(testing("true")).await;
    gated.model.on(RESOLVE, [bash("git rebase --skip"), done()]);
    gated.change("README.md", "ours\n");
    gated.change("a", "new\n");
    gated.elsewhere("main", "README.md", "theirs\n");
    gated.push().await;
    gated.reach("waiting").await;
    assert_eq!(gated.delivered("topic"), None);
}

#[tokio::test]
async fn a_shallow_clone_is_rebased_and_delivered() {
    let gated = Gated::new(testing("true")).await;
    gated.elsewhere("main", "main-1", "x");
    gated.git(&["fetch", "-q", "--depth=1", "origin", "main"]);
    gated.git(&["reset", "-q", "--hard", "FETCH_HEAD"]);
    gated.change("a", "new\n");
    gated.elsewhere("main", "main-2", "x");
    assert!(gated.push_with(&["sprag", "topic"]).await.stderr.contains("push again"));
    gated.push().await;
    gated.reach("passed").await;
    assert_eq!(gated.delivered_files(), ["a", "main-1", "main-2"]);
}

#[tokio::test]
async fn a_push_after_syncing_a_rebase_needs_no_force() {
    let gated = Gated::new(testing("true")).await;
    gated.elsewhere("main", "theirs", "x");
    for file in ["a", "b"] {
        gated.change(file, "new\n");
        gated.push().await;
        gated.reach("passed").await;
        gated.gate(&["sync"]).await;
    }
    assert_eq!(gated.delivered("topic"), Some(gated.head()));
}

#[tokio::test]
async fn a_conflict_without_markers_waits_for_a_person_to_choose() {
    for ours in [None, Some("ours\0")] {
        let gated = Gated::new(testing("true")).await;
        gated.model.on(RESOLVE, [bash("echo chosen > README.md"), done()]);
        match ours {
            Some(binary) => gated.put("README.md", binary),
            None => drop(gated.git(&["rm", "-q", "README.md"])),
        }
        gated.commit();
        gated.elsewhere("main", "README.md", "theirs\n");
        gated.push().await;
        assert_eq!((open(&gated.reach("waiting").await), gated.asked(RESOLVE).len()), (vec!["rebase-1"], 0));
        gated.gate(&["respond", "fix", "--note", "write chosen"]).await;
        gated.reach("passed").await;
        assert_eq!(gated.at_origin(&["show", "topic:README.md"]), "chosen");
    }
}
