//! Running a script: its result, its output and its surroundings.

use std::fs;

use sprag_shell::{End, Shell, ShellError};

use crate::world::{World, until};

pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    trials![async:
        the_report_has_the_end_and_both_streams_in_order,
        nothing_waits_for_a_person,
        the_environment_is_the_jobs_and_stays_off_the_disk,
        a_script_longer_than_an_argument_runs,
        a_command_that_cannot_start_says_why_and_can_be_tried_again,
        a_flood_keeps_its_head_and_its_true_tail,
        binary_output_is_bounded_as_text,
        redrawn_lines_are_folded_before_anything_is_cut,
        live_output_arrives_early_and_in_whole_characters,
        the_supervisor_survives_careless_signals_and_is_reaped,
        forgetting_clears_one_session_only,
    ]
}

async fn the_report_has_the_end_and_both_streams_in_order(world: &World) {
    for (script, end, output) in [
        ("echo a; echo b >&2; echo c >/dev/stdout; exit 3", End::Exited(3), "a\nb\nc\n"),
        ("", End::Exited(0), ""),
        ("printf 'caf\\xe9'", End::Exited(0), "caf\u{fffd}"),
        ("kill -KILL $$", End::Signalled(9), ""),
        ("yes | head -n 1", End::Exited(0), "y\n"),
        ("exec >&- 2>&-; sleep 0.1; exit 4", End::Exited(4), ""),
    ] {
        let report = world.run(script).await;
        assert_eq!((report.end, report.output.as_str(), report.cut), (end, output, false), "{script}");
    }
    assert!(!world.command("").artifact.exists());
}

async fn nothing_waits_for_a_person(world: &World) {
    let git = "git -c user.name=a -c user.email=a@example.com";
    let mut command = world.command(&format!(
        "cat; read x </dev/tty || echo no-terminal
         git init -q; {git} commit --allow-empty || echo no-message
         {git} commit -q --allow-empty -m first; git --paginate log --format=%s"
    ));
    command.env.extend(["EDITOR", "GIT_EDITOR", "PAGER", "GIT_PAGER"].map(|name| (name.into(), "sleep 600;:".into())));
    let output = world.try_run(command).await.unwrap().output;
    assert!(output.contains("no-terminal") && output.ends_with("no-message\nfirst\n"), "{output}");
}

async fn the_environment_is_the_jobs_and_stays_off_the_disk(world: &World) {
    let mut command = world.command("echo ${#TOKEN} ${HOME-none}; grep -sa TOKEN /proc/$PPID/environ");
    command.env.push(("TOKEN".into(), "hunter2".into()));
    assert_eq!(world.try_run(command).await.unwrap().output, "7 none\n");
    assert!(world.spooled().iter().all(|path| !fs::read_to_string(path).unwrap().contains("hunter2")));
}

async fn a_script_longer_than_an_argument_runs(world: &World) {
    let report = world.run(&format!("wc -c <<E\n{}\nE\ncat", "x".repeat(999_999))).await;
    assert_eq!(report.output.trim(), "1000000");
}

async fn a_command_that_cannot_start_says_why_and_can_be_tried_again(world: &World) {
    let reason = |result| match result {
        Err(ShellError::Start { reason }) => reason,
        other => panic!("{other:?}"),
    };
    assert!(reason(world.try_run(world.command("echo \0")).await).contains("NUL"));

    let mut command = world.reserved(world.command("echo here")).await;
    command.directory.push("missing");
    assert!(reason(world.try_run(command.clone()).await).contains("missing"));
    for program in ["/no/such/program", "/usr/bin/true"] {
        let shell = Shell::new(world.root.join("spool"), program.into());
        assert!(reason(shell.run(command.clone(), &mut |_| {}, &world.cancel).await).contains(program));
    }
    fs::create_dir(&command.directory).unwrap();
    assert_eq!(world.try_run(command).await.unwrap().output, "here\n");
}

async fn a_flood_keeps_its_head_and_its_true_tail(world: &World) {
    let command = world.reserved(world.command("echo first; head -c 50000000 /dev/zero | tr '\\0' x; echo last")).await;
    let mut live_bytes = 0;
    let report = world.shell.run(command.clone(), &mut |piece| live_bytes += piece.len(), &world.cancel).await.unwrap();
    assert_eq!((report.total_bytes, report.cut, live_bytes), (50_000_011, true, 256 * 1024));
    let marker = "\n[... 49970011 bytes left out ...]\n";
    assert_eq!(report.output, format!("first\n{}{marker}{}last\n", "x".repeat(9_994), "x".repeat(19_995)));

    let artifact = fs::read_to_string(&command.artifact).unwrap();
    assert!(artifact.len() < 10 << 20 && artifact.starts_with("first\n") && artifact.ends_with("xlast\n"));
    fs::remove_file(&command.artifact).unwrap();
    assert_eq!(world.try_run(command.clone()).await.unwrap(), report);
    assert!(fs::read_to_string(&command.artifact).unwrap() == artifact);
}

async fn binary_output_is_bounded_as_text(world: &World) {
    let report = world.run("head -c 20000 /dev/zero | LC_ALL=C tr '\\0' '\\377'").await;
    assert!(report.cut && report.output.len() < 30_100 && report.output.contains(" 10001 bytes left out"));
    assert_eq!(fs::read(world.command("").artifact).unwrap(), [0xff; 20_000]);
}

async fn redrawn_lines_are_folded_before_anything_is_cut(world: &World) {
    // More than is stored of the head and the tail together, on each side of the line that matters.
    let bar = |bytes| format!("yes \"$(printf '\\r%0100d' 7)\" | tr -d '\\n' | head -c {bytes}; printf '\\r\\033[K'");
    let report = world.run(&format!("echo first; {}; echo warning; {}; echo last", bar(9 << 20), bar(2 << 20))).await;
    assert_eq!((report.output.as_str(), report.cut), ("first\nwarning\nlast\n", false));
}

async fn live_output_arrives_early_and_in_whole_characters(world: &World) {
    let command = world.command(r"printf 'a\xe4\xb8'; until [ -e seen ]; do sleep 0.01; done; printf '\x96b'");
    let mut pieces = Vec::new();
    let mut on_output = |piece: &str| {
        pieces.push(piece.to_owned());
        world.touch("seen");
    };
    fn sendable<T: Send>(future: T) -> T {
        future
    }
    sendable(world.shell.run(world.reserved(command).await, &mut on_output, &world.cancel)).await.unwrap();
    assert_eq!(pieces, ["a", "世b"]);
}

async fn the_supervisor_survives_careless_signals_and_is_reaped(world: &World) {
    let report = world.run("echo $PPID >supervisor; kill $PPID; kill -HUP $PPID; echo alive; kill -KILL 0").await;
    assert_eq!((report.end, report.output.as_str()), (End::Signalled(9), "alive\n"));
    world.shell.forget(&world.session);
    until(|| !world.any_exists("supervisor")).await;
}

async fn forgetting_clears_one_session_only(world: &World) {
    let mut other = world.command("echo x >>count");
    other.session = "ses_10".parse().unwrap();
    world.try_run(other.clone()).await.unwrap();
    let before = world.spooled().len();
    world.run("echo mine").await;
    world.shell.forget(&world.session);
    assert_eq!(world.spooled().len(), before);
    world.try_run(other).await.unwrap();
    assert_eq!(world.read("count"), "x\n");
}
