//! Undo of commands: what the journal brings back, and what it leaves to others.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::model::bash;
use crate::world::{World, finish};

/// Without the sandbox, naming this program has the tree compared instead, as on a system without a listener.
pub(crate) const UNJOURNALED: &str = "false && sudo";

/// The mode and the hash of everything in a folder. Git's files are left out, but for its folders' names.
pub(crate) fn tree(folder: &Path) -> BTreeMap<PathBuf, (u32, blake3::Hash)> {
    let mut found = BTreeMap::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let metadata = path.symlink_metadata().unwrap();
        if metadata.is_dir() && !path.ends_with(".git") {
            found.extend(tree(&path));
        }
        let link = path.read_link().map(|target| target.into_os_string().into_encoded_bytes());
        let bytes = link.or_else(|_| std::fs::read(&path)).unwrap_or_default();
        found.insert(path, (metadata.permissions().mode(), blake3::hash(&bytes)));
    }
    found
}

pub(crate) fn as_user(world: &World, script: &str) -> String {
    let git = "git() { command git -c user.name=t -c user.email=t@example.com -c protocol.file.allow=always \"$@\"; }";
    let mut shell = std::process::Command::new("bash");
    shell.args(["-ec", &format!("{git}; {script}")]).current_dir(&world.repo).env_clear().envs(world.env.clone());
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn undo_and_redo_are_exact() {
    let setup = "printf '.env\\ndrafts/\\nbuild/\\n' >.gitignore; mkdir -p src/deep drafts/target build empty private; chmod 700 private
        echo a >src/a; echo b >src/deep/b; echo kept >build/tracked; ln -s a src/link; mkdir dist; echo d >dist/d; git add -A; git add -f build
        git init -q ../lib; echo l >../lib/l; git -C ../lib add l; git -C ../lib commit -qm l
        git submodule -q add ../lib vendor/lib; git commit -qm all; git gc -q; git clone -q ../lib nested
        echo X=1 >.env; echo draft | tee drafts/p >drafts/target/p; echo mine >private/p; head -c 17M /dev/urandom >large; echo o >../outside; sleep 0.05";
    let history =
        "git log --format=%H --all; git -C nested log --format=%H; git -C vendor/lib log --format=%H; git fsck";
    for sandbox in [true, false] {
        let mut world = World::new().await;
        world.settings["sandbox"] = json!(sandbox);
        as_user(&world, setup);
        let state = || (tree(&world.repo), world.file("../outside"));
        let (before, commits) = (state(), as_user(&world, history));
        for script in [
            "git clean -ffdxq; echo x >>build/tracked",
            "rm -rf .git && git init -q",
            "rm .env; echo dist/ >>.gitignore; rm -rf dist",
            "mkdir a b; for n in $(seq 600); do echo $n >a/$n; done; tar c a | tar x -C b; echo x | tee -a b/a/* >a/600",
            "rm -rf vendor nested .git/modules; mv .git old.git",
            "mv drafts/p p && sed -i s/d/D/ p && mv ../outside . && echo more >>outside",
            "mv src lib; echo x >>lib/a; mkdir src; mv lib/deep src/a; mv nested moved",
            "echo x >>large; cp large copy; mv copy large; chmod -R go-r src; chmod 755 private",
            "rm -r private empty; mkdir -p new/empty; touch empty; ln -sf deep src/link; truncate -s 0 .env",
            "echo x >empty/f; seq 300 | xargs touch",
            "false && docker; rm -rf .env .git",
            "rm -f .git/objects/pack/* .git/packed-refs README.md",
            "ln .env link; echo x >link; cp -al src copy; echo x >copy/a",
            "rm -r drafts; git clone -q ../lib clone; rm -rf clone",
            "chmod -R a-w src; mkdir new; touch new/f; chmod 500 new",
        ] {
            world.play([bash(script)]).await;
            let after = state();
            assert!(after != before || script.contains("git init"), "{script}");
            for (command, wanted) in [("undo", &before), ("redo", &after), ("undo", &before)] {
                let ran = world.sprag(&["session", command]).await;
                let now = state();
                let differing =
                    now.0.keys().chain(wanted.0.keys()).filter(|path| now.0.get(*path) != wanted.0.get(*path));
                let differing: Vec<_> = differing.collect();
                assert!(ran.code == 0 && now == *wanted, "{command} of {script}: {differing:?} {ran:?}");
            }
            assert_eq!(as_user(&world, history), commits, "{script}");
        }
    }
}

#[tokio::test]
async fn what_the_user_saves_during_a_command_stays_even_in_the_same_file() {
    let world = World::new().await;
    world.put("shared", "1\n2\n3\n");
    let script = "sed -i s/1/agent/ shared; echo >../begun; until [ -e ../go ]; do sleep 0.01; done";
    let running = world.command(&["run", &world.model.script([bash(script)])]).spawn().unwrap();
    world.wait_for_file("../begun").await;
    as_user(&world, "sed -i s/3/mine/ shared; echo mine | tee README.md new; touch ../go");
    finish(running).await;
    assert_eq!(world.sprag(&["session", "undo"]).await.stdout, "changed shared\n");
    assert_eq!(as_user(&world, "cat shared README.md new"), "1\n2\nmine\nmine\nmine\n");
}

#[tokio::test]
async fn build_folders_are_named_and_ignored_files_are_no_change() {
    let world = World::new().await;
    world.put(".gitignore", "node_modules\n*.log\n");
    let script = world.model.script([bash(
        "mkdir -p node_modules/x .venv; touch node_modules/x/y test.log .venv/pyvenv.cfg; echo '*' >.venv/.gitignore",
    )]);
    assert_eq!(world.sprag(&["run", "--require-change", "--max-corrections", "0", &script]).await.code, 1);
    let ran = world.sprag(&["session", "undo"]).await;
    assert!(ran.code == 0 && ran.stderr.contains("Left .venv, node_modules"), "{ran:?}");
    assert_eq!((world.file("test.log"), world.file("node_modules/x/y")), (None, Some(String::new())));
}

#[tokio::test]
async fn a_background_process_is_stopped_and_undone() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let script =
        "(until [ -e ../go ]; do sleep 0.01; done; exec >>README.md; echo late; echo $BASHPID >../pid; sleep 600) &";
    client.send(&session, &world.model.script([bash(script)])).await;
    client.answer(&session).await;
    world.put("../go", "");
    world.wait_for_file("../pid").await;
    assert_eq!(client.post(&format!("{session}/undo"), json!({})).await["partial"], false);
    assert_eq!(world.file("README.md").unwrap(), "hello\n");
    world.wait_for_death("../pid").await;
}

#[tokio::test]
async fn a_popped_stash_goes_back_and_another_branch_is_not_written_to() {
    let world = World::new().await;
    as_user(&world, "git branch other; echo work >README.md; git stash -q");
    let stash = as_user(&world, "git stash list --format='%H %gs'");
    world.play([bash("git stash pop")]).await;
    as_user(&world, "git checkout -q other");
    let ran = world.sprag(&["session", "undo"]).await;
    assert!(
        ran.code == 1 && ran.stderr.contains("made on main") && world.file("README.md").unwrap() == "work\n",
        "{ran:?}"
    );
    as_user(&world, "git checkout -q main");
    assert_eq!(world.sprag(&["session", "undo"]).await.code, 0);
    assert_eq!(
        (as_user(&world, "git stash list --format='%H %gs'"), world.file("README.md").unwrap()),
        (stash, "hello\n".into())
    );
}

#[tokio::test]
async fn unattributed_files_are_left_until_that_is_confirmed() {
    let mut world = World::new().await;
    world.settings["sandbox"] = json!(false);
    world.play([crate::model::write("own", "x"), bash(&format!("{UNJOURNALED}; echo x >README.md"))]).await;
    let ran = world.sprag(&["session", "undo"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("only in part") && ran.stderr.contains("Left README.md"), "{ran:?}");
    assert_eq!((world.file("own"), world.file("README.md").unwrap()), (None, "x\n".into()));
    world.sprag(&["session", "redo"]).await;
    assert_eq!(world.sprag(&["session", "undo", "--unattributed"]).await.code, 0);
    assert_eq!((world.file("own"), world.file("README.md").unwrap()), (None, "hello\n".into()));
}

#[tokio::test]
async fn sprag_inside_sprag_compares_the_tree() {
    let mut world = World::new().await;
    world.settings["sandbox"] = json!({"enabled": false, "env": ["OPENCODE_CONFIG_CONTENT", "LOCAL_KEY"]});
    let (sprag, inner) = (env!("CARGO_BIN_EXE_sprag"), world.model.script([bash("echo x >made")]));
    let script = format!("mkdir ../inner; cd ../inner; {sprag} run '{inner}'; {sprag} session undo; ls");
    let results = world.play([bash(&script)]).await;
    assert!(results[0].contains("Left made: changed while") && results[0].contains("\nmade\n"), "{results:?}");
}

#[tokio::test]
async fn a_command_that_loses_its_supervisor_is_undone_only_in_part() {
    let world = World::new().await;
    world.play([bash("rm README.md; exec >open; echo x; kill -9 $PPID")]).await;
    let ran = world.sprag(&["session", "undo"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("Left open"), "{ran:?}");
    assert_eq!(world.file("README.md").unwrap(), "hello\n");

    world.play([bash("exec >log; echo x; kill -9 $PPID"), bash("echo y >>log")]).await;
    world.sprag(&["session", "undo", "--unattributed"]).await;
    assert_eq!(world.file("log"), None);
}

#[tokio::test]
async fn an_ignored_file_that_has_changed_since_is_left_and_stops_nothing() {
    let world = World::new().await;
    world.put(".gitignore", "*.log\n");
    world.play([bash("echo agent | tee README.md test.log")]).await;
    world.put("test.log", "mine\n");
    let ran = world.sprag(&["session", "undo"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("Left test.log"), "{ran:?}");
    assert_eq!(as_user(&world, "cat README.md test.log"), "hello\nmine\n");
}

#[tokio::test]
async fn the_repository_above_the_workspace_comes_back() {
    let mut world = World::new().await;
    let history = world.git(&["log"]);
    world.put("folder/f", "");
    world.repo.push("folder");
    world.play([bash("rm -rf ../.git")]).await;
    assert_eq!(world.sprag(&["session", "undo"]).await.code, 0);
    assert_eq!(world.git(&["log"]), history);
}

#[tokio::test]
async fn a_repository_that_was_started_afresh_comes_back_unless_the_user_did_that() {
    let world = World::new().await;
    let history = world.git(&["log"]);
    let commit = "git add -A && git -c user.name=t -c user.email=t@example.com commit -qm fresh";
    world.play([bash("rm -rf .git && git init -qb trunk"), bash(commit)]).await;
    let ran = world.sprag(&["session", "undo"]).await;
    assert!(ran.code == 0 && world.git(&["log"]) == history, "{ran:?}");

    world.play([bash("rm -rf .git")]).await;
    as_user(&world, "git init -qb main; git remote add origin ../mine");
    let ran = world.sprag(&["session", "undo"]).await;
    assert!(ran.code == 1 && ran.stderr.contains(".git/config"), "{ran:?}");
    assert_eq!(as_user(&world, "git remote"), "origin\n");
}

#[tokio::test]
async fn changes_follow_the_agents_switch_of_branch_but_not_the_users() {
    let world = World::new().await;
    world.play([bash("echo x >new"), bash("git checkout -qb work")]).await;
    assert_eq!(world.sprag(&["session", "undo"]).await.stdout, "deleted new\n");

    let script = [bash("echo x >new"), bash("echo >../begun; until [ -e ../go ]; do sleep 0.01; done")];
    let running = world.command(&["run", &world.model.script(script)]).spawn().unwrap();
    world.wait_for_file("../begun").await;
    as_user(&world, "git checkout -q main; touch ../go");
    finish(running).await;
    let ran = world.sprag(&["session", "undo"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("made on work"), "{ran:?}");
}

#[tokio::test]
async fn a_save_stays_while_a_command_that_once_opened_the_file_computes() {
    let world = World::new().await;
    // After its open, the shell makes no call that is heard. It reports when it has spent 0.3 s of its own.
    let script = "exec 3>../begun; : >>README.md; until [ -e ../go ]; do
        for n in {1..20000}; do :; done; read -ra stat </proc/$$/stat; ((stat[13] < 30)) || echo >&3; done";
    let running = world.command(&["run", &world.model.script([bash(script)])]).spawn().unwrap();
    world.wait_for_file("../begun").await;
    as_user(&world, "until [ -s ../begun ]; do sleep 0.01; done; echo mine >README.md; touch ../go");
    finish(running).await;
    assert_eq!(world.sprag(&["session", "undo"]).await.code, 0);
    assert_eq!(world.file("README.md").unwrap(), "mine\n");
}
