//! The limits of a helper program, on real processes.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use sprag_process::Program;

const LONG: Duration = Duration::from_secs(600);

fn sh(script: &str, timeout: Duration) -> Program {
    Program::new("sh", timeout).args(["-c", script]).envs(std::env::var("PATH").map(|path| ("PATH", path)))
}

/// The program's children inherit the pipe as descriptor 3, so it closes only when all of them have ended.
fn with_lifeline(script: &str, timeout: Duration) -> (Program, std::io::PipeReader) {
    let (reader, writer) = std::io::pipe().expect("a pipe");
    (sh(&format!("exec 3>&0; {script}"), timeout).stdin(std::os::fd::OwnedFd::from(writer).into()), reader)
}

#[test]
fn no_full_pipe_blocks_a_program_and_the_end_of_its_stderr_is_kept() {
    let input = vec![b'x'; 1 << 20];
    let mut running = sh("seq 100000 >&2; cat; exit 3", LONG).piped_stdin().spawn().unwrap();
    running.send(&input);
    let output = running.output(1 << 20).unwrap();
    assert!(output.status.code() == Some(3) && output.stdout == input);
    assert!(output.stderr.len() <= 2048 && output.stderr.ends_with("99999\n100000"), "{}", output.stderr);
}

#[test]
fn what_a_finished_program_leaves_running_goes_on_and_holds_nothing_up() {
    let (program, mut lifeline) = with_lifeline("(sleep 0.2; printf x >&3) & echo done", LONG);
    assert_eq!(program.spawn().unwrap().output(100).unwrap().stdout, b"done\n");
    assert_eq!(lifeline.read(&mut [0]).unwrap(), 1);
}

#[test]
fn the_whole_group_ends_when_the_program_passes_a_limit() {
    for (script, timeout, expected) in [
        ("sleep 600 & yes", LONG, ErrorKind::FileTooLarge),
        ("sleep 600 & wait", Duration::from_millis(100), ErrorKind::TimedOut),
        ("exec >&- 2>&-; sleep 600 & wait", Duration::from_millis(100), ErrorKind::TimedOut),
    ] {
        let (program, mut lifeline) = with_lifeline(script, timeout);
        let output = program.spawn().unwrap().output(100);
        assert_eq!(output.unwrap_err().kind(), expected, "{script}");
        assert_eq!(lifeline.read(&mut [0]).unwrap(), 0);
    }
}

#[tokio::test]
async fn dropping_the_future_ends_the_group() {
    let (program, mut lifeline) = with_lifeline("sleep 600 & printf x >&3; wait", LONG);
    let started = tokio::task::spawn_blocking(move || lifeline.read_exact(&mut [0]).map(|()| lifeline));
    let mut lifeline = tokio::select! {
        output = program.output(100) => panic!("{output:?}"),
        lifeline = started => lifeline.unwrap().unwrap(),
    };
    assert_eq!(lifeline.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_program_answers_one_request_after_another() {
    let mut cat = BufReader::new(sh("cat", LONG).piped_stdin().spawn().unwrap());
    for request in ["one\n", "two\n"] {
        cat.get_mut().send(request.as_bytes());
        let mut answer = String::new();
        cat.read_line(&mut answer).unwrap();
        assert_eq!(answer, request);
    }
}

#[test]
fn a_program_in_the_current_folder_is_never_found() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("planted"), "#!/bin/sh\n").unwrap();
    std::fs::set_permissions(folder.path().join("planted"), PermissionsExt::from_mode(0o755)).unwrap();
    for path in [".:/bin", "/bin:", ".", ""] {
        let spawned = Program::new("planted", LONG).envs([("PATH", path)]).current_dir(folder.path()).spawn();
        assert_eq!(spawned.err().map(|error| error.kind()), Some(ErrorKind::NotFound), "{path}");
    }
}
