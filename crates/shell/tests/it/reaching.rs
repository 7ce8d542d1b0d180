//! The sandbox on Linux: which secrets, processes, sockets and terminals a command can reach.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixListener;

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use sprag_shell::{CommandResult, Credentials, End, Sandbox, ShellCommand};

use crate::confining::{assert_worked, confined, play, run};
use crate::world::World;

pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    let lacks = |what: &str| Sandbox::problem().is_some() || Sandbox::gaps().iter().any(|gap| gap.contains(what));
    let groups = [
        ("credentials", outside_tmp![credentials_stay_unread, a_hidden_place_in_the_workspace_stays_hidden]),
        ("signal", outside_tmp![only_the_sessions_own_processes_can_be_signalled]),
        ("sockets", outside_tmp![only_the_sessions_own_sockets_are_in_reach]),
        ("terminals", outside_tmp![only_its_own_terminals_are_in_reach, modes_outside_stay]),
    ];
    let trials = groups.into_iter().flat_map(|(gap, trials)| trials.into_iter().map(move |trial| (gap, trial)));
    trials.map(|(gap, trial)| trial.with_ignored_flag(lacks(gap))).collect()
}

fn put(world: &World, path: &str, text: &str) {
    let path = world.root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

async fn run_with(world: &World, script: &str, change: impl FnOnce(&mut Sandbox, &ShellCommand)) -> CommandResult {
    let mut command = confined(world, "work", script);
    let mut sandbox = command.sandbox.take().unwrap();
    change(&mut sandbox, &command);
    world.try_run(ShellCommand { sandbox: Some(sandbox), ..command }).await.unwrap()
}

async fn credentials_stay_unread(world: &World) {
    let secret = [".ssh/id_ed25519", ".ssh/work/deploy", ".aws/credentials", ".config/gh/hosts.yml", "dotfiles/netrc"];
    let public =
        [".ssh/config", ".ssh/id_ed25519.pub", ".ssh/known_hosts", ".config/gh/config.yml", ".npmrc", ".bashrc"];
    secret.iter().for_each(|file| put(world, &format!("home/{file}"), "password zebra\n"));
    public.iter().for_each(|file| put(world, &format!("home/{file}"), "plain\n"));
    symlink("dotfiles/netrc", world.root.join("home/.netrc")).unwrap();
    let hide = |sandbox: &mut Sandbox, command: &ShellCommand| sandbox.hidden = Credentials::find(&command.env).paths;
    for file in secret.iter().chain(&[".netrc"]) {
        let script = format!(
            "cat ~/{file}; ln -sf ~/{file} link; cat link /proc/self/root/$HOME/{file}; ln -f ~/{file} hard; cat hard"
        );
        let report = run_with(world, &script, hide).await;
        assert!(report.blocked && !report.output.contains("zebra"), "{file}: {}", report.output);
    }
    let report = run_with(world, &format!("cd; cat {}; ls -R . >/dev/null", public.join(" ")), hide).await;
    assert_eq!(report.output, "plain\n".repeat(public.len()));
}

async fn a_hidden_place_in_the_workspace_stays_hidden(world: &World) {
    put(world, "work/var/data/key", "zebra");
    let hide =
        |sandbox: &mut Sandbox, command: &ShellCommand| sandbox.hidden = vec![command.directory.join("var/data")];
    for script in [
        "cat var/data/key",
        "ln -s var/data d; cat d/key",
        "ln var/data/key k",
        "mv var v",
        "rm -r var",
        ">var/data/new",
    ] {
        let report = run_with(world, script, hide).await;
        assert!(report.blocked && !report.output.contains("zebra"), "{script}: {}", report.output);
        assert_eq!(world.read("work/var/data/key"), "zebra");
    }
    assert_worked(run_with(world, "mkdir -p var/new && echo x >var/new/f && echo x >f && cat f var/new/f", hide).await);
}

async fn only_the_sessions_own_processes_can_be_signalled(world: &World) {
    assert!(run(world, "work", &format!("kill -0 {}", std::process::id())).await.blocked);
    for name in ["first", "second"] {
        assert_worked(run(world, "work", &format!("sleep 600 & echo $! >{name}")).await);
    }
    let stranger = ShellCommand { session: "ses_2".parse().unwrap(), ..confined(world, "work", "kill $(cat first)") };
    assert!(world.try_run(stranger).await.unwrap().blocked);
    // As at the end of a turn.
    world.shell.forget(&world.session);
    assert_worked(run(world, "work", "kill $(cat first second)").await);
}

async fn only_the_sessions_own_sockets_are_in_reach(world: &World) {
    // A socket's path must be short.
    let folder = tempfile::tempdir().unwrap();
    let [users, own] = ["users", "own"].map(|name| folder.path().join(name));
    let _listener = UnixListener::bind(&users).unwrap();
    let perl = |how: &str, path: &std::path::Path, then: &str| {
        format!(
            "perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new({how} => q({})) or die $!; {then}'",
            path.display()
        )
    };
    let in_tmp = |sandbox: &mut Sandbox, _: &ShellCommand| sandbox.allow_writing(folder.path());
    assert!(run_with(world, &perl("Peer", &users, ""), in_tmp).await.blocked);
    assert_worked(run_with(world, &perl("Listen => 1, Local", &own, "fork or sleep 600"), in_tmp).await);
    assert_worked(run(world, "work", &perl("Peer", &own, "")).await);
    assert_worked(run_with(world, &perl("Peer", &users, ""), |sandbox, _| sandbox.allow_writing(&users)).await);
}

async fn only_its_own_terminals_are_in_reach(world: &World) {
    let users = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&users).unwrap();
    let name = ptsname(&users, Vec::new()).unwrap().into_string().unwrap();
    for script in [format!("echo x >{name}"), format!(": <{name}"), format!("ln -s {name} t; echo x >t")] {
        assert!(run(world, "work", &script).await.blocked, "{script}");
    }
    let report =
        run(world, "work", "script -qec 'test -t 1 && echo a >/dev/stderr && echo b >/dev/tty' /dev/null").await;
    assert_eq!((report.end, &*report.output), (End::Exited(0), "a\r\nb\r\n"));
}

async fn modes_outside_stay(world: &World) {
    let mode = || fs::metadata(world.root.join("outside/file")).unwrap().mode();
    let before = mode();
    for script in [
        "chmod -R 777 ../outside",
        "ln -s ../outside/file link; chmod 777 link",
        "perl -e 'open F, q(../outside/file); chmod 0777, *F or die $!'",
        "chown $(id -u) ../outside/file",
    ] {
        assert!(run(world, "work", script).await.blocked, "{script}");
        assert_eq!(mode(), before, "{script}");
    }
    assert_worked(run(world, "work", "cp -p ../outside/file f && chmod 600 f && chown -h $(id -u) link").await);
}
