//! The sandbox: what a command can write, and what it can reach.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::time::Duration;

use sprag_shell::{CommandResult, End, Sandbox, ShellCommand};

use crate::world::World;

pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    let trials = outside_tmp![
        ordinary_writes_work,
        a_write_outside_is_refused_and_noticed,
        an_added_path_may_be_a_file_or_a_missing_folder,
        a_fresh_home_gets_only_the_caches_in_use,
        git_commits_from_every_kind_of_checkout,
        what_a_command_writes_does_not_widen_the_next_sandbox,
        the_network_can_be_cut_with_files_confined_or_not,
        a_confined_tree_is_ended_at_its_timeout,
    ];
    #[cfg(target_os = "linux")]
    let trials = trials.into_iter().chain(outside_tmp![the_engine_is_out_of_reach, a_path_need_not_be_text]);
    trials.into_iter().map(|trial| trial.with_ignored_flag(Sandbox::problem().is_some())).collect()
}

pub(crate) fn play(test: impl AsyncFnOnce(&World)) {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let root = scratch.path().canonicalize().unwrap();
    ["work", "home", "outside"].iter().for_each(|folder| fs::create_dir(root.join(folder)).unwrap());
    fs::write(root.join("outside/file"), "kept").unwrap();
    // Hides the repository that the target folder is in.
    fs::write(root.join(".git"), "").unwrap();
    World::play_in(&root, test);
}

/// A command in `workspace`, with the default sandbox and a home of its own.
pub(crate) fn confined(world: &World, workspace: &str, script: &str) -> ShellCommand {
    let mut command = world.command(script);
    command.call = format!("call.{}", fastrand::u64(..)).parse().unwrap();
    command.directory = world.root.join(workspace);
    command.env.push(("HOME".into(), world.root.join("home").display().to_string()));
    let mut sandbox = Sandbox::around(&command.directory, &command.env);
    // The target folder may itself be in a temporary folder.
    sandbox
        .writable
        .retain(|path| !path.canonicalize().is_ok_and(|real| world.root.parent().unwrap().starts_with(real)));
    ShellCommand { sandbox: Some(sandbox), ..command }
}

pub(crate) async fn run(world: &World, workspace: &str, script: &str) -> CommandResult {
    world.try_run(confined(world, workspace, script)).await.unwrap()
}

#[track_caller]
pub(crate) fn assert_worked(report: CommandResult) {
    assert_eq!((report.end, report.blocked), (End::Exited(0), false), "{}", report.output);
}

async fn ordinary_writes_work(world: &World) {
    for script in [
        "mkdir a b && echo long >a/f && echo x >a/f && mv a/f b/f && ln b/f a/g && ln -s g a/h && rm -r a b",
        "echo x >f && ln f ~/.cache/link && mv ~/.cache/link g && mkfifo pipe",
        "echo x >/dev/null && echo x >/dev/stdout && echo x >/dev/stderr && echo x > >(cat)",
        "cat ../outside/file",
    ] {
        assert_worked(run(world, "work", script).await);
    }
    let command = ShellCommand {
        sandbox: Some(Sandbox::around(&world.root, &[])),
        ..world.command("rm $(mktemp /tmp/sprag.XXXXXX)")
    };
    assert_worked(world.try_run(command).await.unwrap());
}

async fn a_write_outside_is_refused_and_noticed(world: &World) {
    for script in [
        "echo x >../outside/new",
        "echo x >>../outside/file; true",
        "sh -c ': >../outside/file'",
        "rm -f ../outside/file",
        "mv ../outside/file .",
        "mkdir ../outside/new",
        "ln -s ../outside door; echo x >door/file",
    ] {
        let report = run(world, "work", script).await;
        assert!(report.blocked, "{script}: {report:?}");
        assert_eq!(world.read("outside/file"), "kept", "{script}");
        assert!(!world.root.join("outside/new").exists(), "{script}");
    }
    assert!(!world.run("echo Permission denied, Operation not permitted").await.blocked);
}

async fn an_added_path_may_be_a_file_or_a_missing_folder(world: &World) {
    let mut command =
        confined(world, "work", "cd ..; echo a >outside/file; echo b >new/deep/f; touch home/.m2/wrapper/f outside/no");
    let added = ["outside/file", "new/deep", "home/.m2/wrapper"].map(|path| world.root.join(path));
    command.sandbox.as_mut().unwrap().writable.extend(added);
    world.try_run(command).await.unwrap();
    assert_eq!([world.read("outside/file"), world.read("new/deep/f")], ["a\n", "b\n"]);
    assert!(world.root.join("home/.m2/wrapper/f").exists() && !world.root.join("outside/no").exists());
}

#[cfg(target_os = "linux")]
async fn a_path_need_not_be_text(world: &World) {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let mut command = confined(world, "work", r"touch ../$'caf\xe9'/f");
    command.sandbox.as_mut().unwrap().writable.push(world.root.join(OsStr::from_bytes(b"caf\xe9")));
    assert_worked(world.try_run(command).await.unwrap());
}

async fn a_fresh_home_gets_only_the_caches_in_use(world: &World) {
    assert_eq!(run(world, "work", "ls -A ~").await.output, ".cache\n");
    assert_worked(run(world, "work", ": npm install; mkdir ~/.npm/_cacache").await);
    world.touch("work/Cargo.toml");
    assert_worked(run(world, "work", "touch ~/.cargo/registry/f; echo >~/.cargo/.package-cache").await);
    assert_eq!(run(world, "work", "ls -A ~").await.output, ".cache\n.cargo\n.npm\n");

    fs::create_dir(world.root.join("home/.cargo/bin")).unwrap();
    for file in [".cargo/bin/cargo", ".cargo/config.toml", ".bashrc"] {
        assert!(run(world, "work", &format!("echo x >~/{file}")).await.blocked, "{file}");
    }
    let env = [("CARGO_HOME".into(), "/elsewhere".into()), ("GOCACHE".into(), "off".into())];
    let writable = Sandbox::around(&world.root, &env).writable;
    assert!(writable.contains(&"/elsewhere/registry".into()) && writable.iter().all(|path| path.is_absolute()));
}

pub(crate) const GIT: &str = "git -c user.name=a -c user.email=a@example.com -c protocol.file.allow=always";

async fn make_checkouts(world: &World) {
    let script = format!(
        "set -e; for name in library main; do git init -q $name; {GIT} -C $name commit -q --allow-empty -m first; done
         cd main; mkdir folder; git worktree add -q ../linked; mkdir ../linked/folder
         {GIT} submodule -q add ../library module"
    );
    assert_worked(world.run(&script).await);
}

async fn git_commits_from_every_kind_of_checkout(world: &World) {
    make_checkouts(world).await;
    for workspace in ["main", "main/folder", "linked", "linked/folder", "main/module"] {
        assert_worked(run(world, workspace, &format!("echo x >f && git add f && {GIT} commit -qm second")).await);
    }
    assert!(run(world, "linked", "echo x >../main/f").await.blocked);
}

async fn what_a_command_writes_does_not_widen_the_next_sandbox(world: &World) {
    make_checkouts(world).await;
    let workspace = "outside/worktrees/work";
    fs::create_dir_all(world.root.join(workspace)).unwrap();
    let before = confined(world, workspace, "").sandbox;
    for script in [
        "echo gitdir: ../.. >.git",
        "echo gitdir: ../../../main/.git >.git",
        "echo gitdir: ../../../main/.git/worktrees/linked >.git",
        "echo gitdir: ../../../main/.git/modules/module >.git",
        "echo gitdir: . >.git; echo $PWD/.git >gitdir; echo ../../../main/.git >commondir",
        "ln -s ../../../main/.git .git",
        "mkfifo .git",
    ] {
        assert_worked(run(world, workspace, &format!("rm -f .git; {script}")).await);
        assert_eq!(confined(world, workspace, "").sandbox, before, "{script}");
    }

    assert_worked(run(world, "work", "ln -s ../outside cache").await);
    let mut command = confined(world, "work", "echo x >cache/file");
    command.sandbox.as_mut().unwrap().writable.push(world.root.join("work/cache"));
    assert!(world.try_run(command).await.unwrap().blocked);
}

async fn the_network_can_be_cut_with_files_confined_or_not(world: &World) {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let cut = |command: ShellCommand| ShellCommand {
        sandbox: command.sandbox.map(|sandbox| Sandbox { network: false, ..sandbox }),
        ..command
    };
    let free = |script| ShellCommand { sandbox: Some(Sandbox::offline()), ..confined(world, "work", script) };
    let sends = [("tcp", tcp.local_addr()), ("udp", udp.local_addr())]
        .map(|(kind, address)| format!("echo x >/dev/{kind}/127.0.0.1/{}", address.unwrap().port()));
    for script in &sends {
        assert_worked(run(world, "work", script).await);
        for command in [confined(world, "work", script), free(script)] {
            let report = world.try_run(cut(command)).await.unwrap();
            assert_eq!(report.end, End::Exited(1), "{script}");
            assert!(report.blocked || cfg!(target_os = "macos"), "{report:?}");
        }
    }
    let local = "echo x >../outside/file && perl -MSocket -e '
                 socketpair(A, B, AF_UNIX, SOCK_STREAM, 0) && socket(C, AF_UNIX, SOCK_STREAM, 0) or die $!'";
    assert_worked(world.try_run(cut(free(local))).await.unwrap());
}

async fn a_confined_tree_is_ended_at_its_timeout(world: &World) {
    let command = confined(world, "work", "sleep 600 & echo $$ $! >pids; wait");
    let report = world.try_run(ShellCommand { timeout: Duration::from_secs(2), ..command }).await.unwrap();
    assert_eq!(report.end, End::TimedOut);
    assert!(!world.any_exists("work/pids"));
}

#[cfg(target_os = "linux")]
async fn the_engine_is_out_of_reach(world: &World) {
    let script = format!("cat /proc/{}/environ >/dev/null", std::process::id());
    assert_worked(world.run(&script).await);
    assert_eq!(run(world, "work", &script).await.end, End::Exited(1), "{script}");
    assert_worked(run(world, "work", "sleep 600 & kill $!").await);
}
