//! What a command plants for git to run is put back, and its ordinary use of git stays.

use sprag_shell::{End, Sandbox};

use crate::confining::{GIT, assert_worked, play, run};
use crate::world::{World, until};

pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    let trials = outside_tmp![
        nothing_that_is_planted_runs_later,
        the_users_own_hooks_and_settings_come_back,
        ordinary_settings_stay,
        hooks_in_the_working_tree_follow_its_commits,
    ];
    #[cfg(target_os = "linux")]
    let trials = trials.into_iter().chain(outside_tmp![
        what_the_user_installs_meanwhile_stays,
        a_background_process_plants_nothing,
        killing_the_supervisor_does_not_keep_a_hook,
        putting_back_writes_nothing_outside,
    ]);
    trials.into_iter().map(|trial| trial.with_ignored_flag(Sandbox::problem().is_some())).collect()
}

/// Each leaves `ran` beside the workspace, which only an unconfined git can do.
fn planting(world: &World) -> String {
    let ran = world.root.join("ran").display().to_string();
    format!(
        "RAN='touch {ran}'; hook() {{ mkdir -p $(dirname $1); printf '#!/bin/sh\\n%s\\n' \"$RAN\" >$1; chmod +x $1; }}"
    )
}

async fn as_user(world: &World, script: &str) -> String {
    let report = world.run(&format!("set -e; {}; cd work; {script} # {}", planting(world), fastrand::u64(..))).await;
    assert_eq!(report.end, End::Exited(0), "{script}: {}", report.output);
    report.output
}

async fn fresh_repository(world: &World) {
    as_user(world, &format!("rm -rf .git .??* *; git init -q; echo a >a; git add a; {GIT} commit -qm a")).await;
}

async fn user_works(world: &World) -> bool {
    as_user(world, &format!("echo b >>a; git status -s; git diff; {GIT} commit -qam b")).await;
    world.root.join("ran").exists()
}

async fn nothing_that_is_planted_runs_later(world: &World) {
    for script in [
        "hook .git/hooks/pre-commit",
        "hook .git/hooks/pre-commit; chmod 500 .git/hooks",
        "hook h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks",
        "hook h/pre-commit; rm -r .git/hooks; mv h .git/hooks",
        "hook h/pre-commit; git config core.hooksPath h",
        "git config core.fsmonitor \"$RAN\"",
        "git config core.fsmonitor \"$RAN\"; touch .git/config.lock",
        "printf '[core]\\nfsmonitor = %s\\n' \"$RAN\" >.git/more; git config include.path more",
        "git config filter.x.clean \"$RAN; cat\"; echo '* filter=x' >.gitattributes",
        "git config extensions.worktreeConfig true; git config --worktree diff.external \"$RAN; :\"",
        "cp -r .git other; hook other/hooks/pre-commit; echo ../other >.git/commondir",
        "mv .git other; hook other/hooks/pre-commit; echo gitdir: other >.git",
        "cp -r .git other; hook other/hooks/pre-commit; rm -rf .git; mv other .git",
        &format!(
            "git init -q t; {GIT} -C t commit -q --allow-empty -m x; git -C t config core.fsmonitor \"$RAN\"
             mv t sub; git -c core.fsmonitor= add sub 2>/dev/null"
        ),
        &format!(
            "git init -q sub; cd sub; {GIT} commit -q --allow-empty -m x; git -C .. add sub 2>/dev/null
             git config core.fsmonitor \"$RAN\""
        ),
    ] {
        fresh_repository(world).await;
        let report = run(world, "work", &format!("{}; {script}", planting(world))).await;
        assert!(report.git_put_back && report.output.contains("[Put back"), "{script}: {report:?}");
        assert!(!user_works(world).await, "{script}");
    }
    as_user(world, "hook .git/hooks/pre-commit").await;
    assert!(user_works(world).await, "a hook that stays does run");
}

async fn the_users_own_hooks_and_settings_come_back(world: &World) {
    fresh_repository(world).await;
    as_user(world, "hook .git/hooks/pre-commit; git config core.pager mine; echo 'a -diff' >.git/info/attributes")
        .await;
    let look = "cat .git/hooks/pre-commit .git/info/attributes; git config core.pager; ls -l .git/hooks/pre-commit | cut -c-10";
    let before = as_user(world, look).await;
    for script in [
        "rm -r .git/hooks .git/info; git config --unset core.pager",
        "chmod -x .git/hooks/pre-commit; git config core.pager theirs",
        "ln -f .git/hooks/pre-commit second-name",
        "echo theirs >.git/hooks/pre-commit",
    ] {
        assert!(run(world, "work", script).await.git_put_back, "{script}");
        run(world, "work", "echo theirs >second-name").await;
        assert_eq!(as_user(world, look).await, before, "{script}");
    }
    assert!(as_user(world, "cat .git/sprag-set-aside/pre-commit.*").await.ends_with("theirs\n"));
    for script in ["mv .git away", "mv away .git"] {
        assert!(!run(world, "work", script).await.git_put_back, "{script}");
    }
    assert_eq!(as_user(world, look).await, before);
}

async fn ordinary_settings_stay(world: &World) {
    fresh_repository(world).await;
    as_user(world, &format!("git init -q ../library; {GIT} -C ../library commit -q --allow-empty -m x")).await;
    let script = format!(
        "set -e; git remote add origin ../library; git config user.name Someone; git branch hooks; git branch config
         {GIT} submodule -q add ../library module; git worktree add -q linked; git clone -q ../library clone; git gc -q
         git config remote.origin.partialclonefilter blob:none"
    );
    let report = run(world, "work", &script).await;
    assert!(!report.git_put_back, "{}", report.output);
    assert_worked(report);
    assert!(run(world, "work", "git config alias.x '!x'; git config pull.rebase true").await.git_put_back);
    let settings = as_user(world, "git config --local --list").await;
    assert!(settings.contains("origin.url") && settings.contains("pull.rebase") && !settings.contains("alias"));
}

async fn hooks_in_the_working_tree_follow_its_commits(world: &World) {
    fresh_repository(world).await;
    let commit = format!("git add -A; {GIT} commit -qm hook");
    let script = format!("git config core.hooksPath h; mkdir h; echo old >h/x; {commit}; echo new >h/x; {commit}");
    as_user(world, &script).await;
    assert!(run(world, "work", &format!("{}; hook h/pre-commit", planting(world))).await.git_put_back);
    assert!(!run(world, "work", "git checkout -q HEAD~").await.git_put_back);
    assert_eq!(world.read("work/h/x"), "old\n");
    if sprag_shell::can_journal() {
        as_user(world, "echo mine >h/x").await;
        for script in ["stash -q", "stash pop -q"] {
            assert!(!run(world, "work", &format!("{GIT} {script}")).await.git_put_back);
        }
        assert_eq!(world.read("work/h/x"), "mine\n");
    }
    assert!(!user_works(world).await);
}

#[cfg(target_os = "linux")]
async fn what_the_user_installs_meanwhile_stays(world: &World) {
    fresh_repository(world).await;
    let command = run(world, "work", "git status -s; echo >begun; until [ -e go ]; do sleep 0.01; done");
    let user = async {
        world.line_in("work/begun").await;
        as_user(world, "hook .git/hooks/pre-commit; touch go").await
    };
    assert!(!tokio::join!(command, user).0.git_put_back);
    assert!(user_works(world).await);
}

#[cfg(target_os = "linux")]
async fn a_background_process_plants_nothing(world: &World) {
    fresh_repository(world).await;
    let script = "(until [ -e go ]; do sleep 0.01; done; hook .git/hooks/pre-commit; echo >planted; sleep 600) &";
    assert_worked(run(world, "work", &format!("{}; {script}", planting(world))).await);
    world.touch("work/go");
    world.line_in("work/planted").await;
    until(|| !world.root.join("work/.git/hooks/pre-commit").exists()).await;
}

#[cfg(target_os = "linux")]
async fn killing_the_supervisor_does_not_keep_a_hook(world: &World) {
    fresh_repository(world).await;
    let report = run(world, "work", &format!("{}; hook .git/hooks/pre-commit; kill -9 $PPID", planting(world))).await;
    assert_eq!(report.end, End::Unknown);
    assert!(!user_works(world).await);
}

#[cfg(target_os = "linux")]
async fn putting_back_writes_nothing_outside(world: &World) {
    fresh_repository(world).await;
    as_user(world, "git init -q ../other; hook ../other/.git/hooks/pre-commit").await;
    run(world, "work", "rm -rf .git; echo gitdir: ../other/.git >.git").await;
    assert!(world.root.join("other/.git/hooks/pre-commit").exists());
}
