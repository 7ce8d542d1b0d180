//! Patches and edits, on a real file named `f`. The input is `FILE ¦ PATCH`, or `FILE ¦ OLD ¦ NEW`.

#![no_main]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sprag_workspace::{Effects, Entry, Patch, Plan, Unattributed, Workspace};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    // The file keeps the bytes that are not UTF-8. A model can only write text.
    let file = input.windows(2).position(|pair| pair == "¦".as_bytes()).map_or(input, |end| &input[..end]);
    match text.split('¦').collect::<Vec<_>>()[..] {
        [_, patch] => patch_is_whole_or_nothing(file, patch),
        [text, old, new] => {
            edit_changes_nothing_else(file, old, new);
            hunk_does_what_it_says(text, old, new);
        }
        _ => {}
    }
});

fn patch_is_whole_or_nothing(file: &[u8], patch: &str) {
    let Ok(patch) = Patch::parse(patch) else { return };
    change(file, |workspace| {
        let is_inside = |path: &&str| workspace.resolve(path).is_ok_and(|file| file.is_inside());
        patch.paths().iter().all(is_inside).then(|| workspace.plan_patch(&patch, &Default::default()).ok())?
    });
}

fn edit_changes_nothing_else(file: &[u8], old: &str, new: &str) {
    let edited = change(file, |workspace| {
        workspace.plan_edit(&workspace.resolve("f").ok()?, old, new, false, &Default::default()).ok()
    });
    if let Ok(text) = str::from_utf8(file)
        && [text, old, new].into_iter().all(is_plain)
        && text.find(old).is_some_and(|first| text.rfind(old) == Some(first))
        && old != new
    {
        assert_eq!(edited.as_deref(), Some(text.replacen(old, new, 1).as_bytes()));
    }
}

/// A hunk that has all the file as its context can land in only one place.
fn hunk_does_what_it_says(context: &str, old: &str, new: &str) {
    let marked = |mark: &str, text: &str| text.split('\n').map(|line| format!("{mark}{line}\n")).collect::<String>();
    let hunk = [marked(" ", context), marked("-", old), marked("+", new)].concat();
    if is_plain(&hunk) {
        let patch = Patch::parse(&format!("*** Begin Patch\n*** Update File: f\n{hunk}*** End Patch")).unwrap();
        let patched = change(format!("{context}\n{old}\n").as_bytes(), |workspace| {
            workspace.plan_patch(&patch, &Default::default()).ok()
        });
        assert_eq!(patched, Some(format!("{context}\n{new}\n").into_bytes()));
    }
}

/// Line endings and byte order marks follow the file, not the model.
fn is_plain(text: &str) -> bool {
    !text.contains(['\r', '\u{feff}'])
}

/// Returns what the plan made of `f`. Planning must touch nothing, applying twice no more than once, and undo all.
fn change(file: &[u8], plan: impl FnOnce(&Workspace) -> Option<Plan>) -> Option<Vec<u8>> {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("root");
    fs::create_dir(&root).and_then(|()| fs::write(root.join("f"), file)).unwrap();
    let (workspace, before) = (Workspace::open(&root, &scratch.path().join("data")).unwrap(), files_in(&root));

    let plan = plan(&workspace);
    assert_eq!(files_in(&root), before, "planning changed a file");
    let changes = plan?.changes;
    if let Err(error) = workspace.apply(&changes) {
        assert_eq!(files_in(&root), before, "half is applied: {error}");
        return None;
    }
    let mut after = files_in(&root);
    workspace.apply(&changes).unwrap();
    assert_eq!(files_in(&root), after, "applying it again changed a file");
    let entries = changes.into_iter().map(|change| Entry::new(change, Default::default())).collect();
    let reversal = workspace.plan_reverse(&Effects { entries, ..Effects::default() }, Unattributed::Leave).unwrap();
    workspace.apply(&reversal.changes).unwrap();
    assert_eq!(files_in(&root), before, "undo left a trace");
    after.remove(&root.join("f"))
}

fn files_in(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files =
        |path: PathBuf| if path.is_dir() { files_in(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() };
    paths.flat_map(files).collect()
}
