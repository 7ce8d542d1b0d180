//! Command-line agents. A stand-in replays what the real programs printed for a scripted model; grok's replays claude's.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::world::{Ran, World, finish, signal};

const PROGRAMS: [&str; 5] = ["claude", "codex", "pi", "copilot", "grok"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/programs").join(name)
}

fn recording(program: &str, story: &str) -> String {
    let program = if program == "grok" { "claude" } else { program };
    std::fs::read_to_string(fixture(&format!("{program}-{story}.jsonl"))).unwrap()
}

/// A world whose `PATH` leads to the stand-in before any real agent.
async fn world() -> World {
    let mut world = World::new().await;
    let bin = world.root.join("bin");
    std::fs::create_dir(&bin).unwrap();
    PROGRAMS.iter().for_each(|program| symlink(fixture("stand-in"), bin.join(program)).unwrap());
    world.env.push(("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap())));
    let properties = json!({"verdict": {"type": "string"}, "note": {"type": "string"}});
    world.put("schema.json", json!({"type": "object", "properties": properties, "required": ["verdict"]}).to_string());
    world
}

impl World {
    /// What the program prints on that run, counted from 1, and the shell command with which it ends.
    fn stage(&self, program: &str, run: usize, output: &str, ending: &str) {
        self.put(format!("{program}.{run}.out"), output);
        self.put(format!("{program}.{run}.end"), ending);
    }

    async fn via(&self, programs: &str, flags: &[&str]) -> Ran {
        self.sprag(&[&["run", "--via", programs, "--schema", "schema.json"], flags, &["judge $(this)"]].concat()).await
    }

    fn runs_of(&self, program: &str) -> usize {
        self.file(&format!("{program}.runs")).map_or(0, |runs| runs.lines().count())
    }

    fn args_of(&self, program: &str) -> String {
        self.file(&format!("{program}.args")).unwrap().replace('\n', " ")
    }
}

#[track_caller]
fn assert_answered(ran: &Ran) {
    assert_eq!(ran.code, 0, "{ran:?}");
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap(), json!({"verdict": "good"}));
}

#[tokio::test]
async fn each_program_gets_the_task_and_the_schema_and_its_answer_is_read() {
    let world = world().await;
    for program in PROGRAMS {
        world.stage(program, 1, &format!("a launcher's banner\n{}", recording(program, "answer")), "exit 0");
        let ran = world.via(program, &[]).await;
        assert_answered(&ran);
        assert_eq!(ran.stderr.matches("echo x >> count").count(), 1, "{ran:?}");

        let (args, given) = (world.args_of(program), world.file(&format!("{program}.given")).unwrap());
        assert!(given.contains("judge $(this)") && !args.contains("judge"), "{program}: {given}");
        assert_eq!(format!("{args}{given}").matches(r#""required":["verdict""#).count(), 1, "{program}");
        assert!(["dangerously", "bypass", "allow-all"].iter().all(|word| !args.contains(word)), "{args}");
    }
    assert!(world.file("codex.given").unwrap().contains(r#""required":["verdict","note"]"#));
}

#[tokio::test]
async fn choices_reach_each_program_in_its_own_spelling() {
    let world = world().await;
    for (program, choices, session) in [
        ("claude", "--dangerously-skip-permissions --model a/b --effort low", "--resume s1"),
        ("codex", "-and-sandbox --model a/b --config model_reasoning_effort=low", "resume s1 -"),
        ("pi", "--model a/b --thinking low", "--session s1"),
        ("copilot", "--allow-all-tools --model a/b --reasoning-effort low", "--resume=s1"),
        ("grok", "bypassPermissions --model a/b --reasoning-effort low", "--resume s1"),
    ] {
        world.stage(program, 1, &recording(program, "answer"), "exit 0");
        assert_answered(
            &world.via(program, &["--auto", "--model", "a/b", "--variant", "low", "--session", "s1"]).await,
        );
        let args = world.args_of(program);
        assert!(args.contains(choices) && args.trim_end().ends_with(session), "{args}");
    }
}

#[tokio::test]
async fn a_choice_that_looks_like_a_flag_starts_nothing() {
    let world = world().await;
    for choice in ["--model=--help", "--variant=--help"] {
        let ran = world.via("pi", &[choice]).await;
        assert!(ran.code == 1 && ran.stderr.contains("does not begin with a dash"), "{ran:?}");
    }
    assert_eq!(world.runs_of("pi"), 0);
}

#[tokio::test]
async fn an_overload_after_a_call_is_neither_retried_nor_handed_over() {
    let world = world().await;
    for program in PROGRAMS {
        world.stage(program, 1, &recording(program, "overloaded"), if program == "pi" { "exit 0" } else { "exit 1" });
        let ran = world.via(&format!("{program},sprag"), &[]).await;
        assert_eq!((ran.code, world.runs_of(program)), (4, 1), "{ran:?}");
        assert!(ran.stderr.contains("try later") && ran.stderr.contains("already ran tools"), "{ran:?}");
    }
}

#[tokio::test]
async fn a_refusal_before_any_call_passes_the_task_down_the_list() {
    let world = world().await;
    for program in &PROGRAMS[..4] {
        world.stage(program, 1, &recording(program, "refused"), if *program == "pi" { "exit 0" } else { "exit 1" });
    }
    world.stage("grok", 1, &recording("grok", "answer"), "exit 0");
    let ran = world.via(&PROGRAMS.join(","), &[]).await;
    assert_answered(&ran);
    assert_eq!(ran.stderr.matches("the model is retired").count(), 4, "{ran:?}");
    assert_eq!(PROGRAMS.map(|program| world.runs_of(program)), [1; 5]);
}

#[tokio::test]
async fn an_overload_is_retried_only_if_a_whole_stream_shows_no_call() {
    let whole = recording("pi", "refused").replace("400 the model is retired", "503 try later");
    let cut = &whole[..whole.find(r#"{"type":"agent_end""#).unwrap()];
    for (output, ending, is_retried) in [
        (whole.clone(), "exit 0", true),
        (cut.into(), "exit 1", false),
        (format!("{{\"type\":\"tool_exec\n{whole}"), "exit 0", false),
        (format!("{whole}{{\"type\":\"auto_retry_start\"}}\n"), "exit 1", false),
        (whole.clone(), "kill -KILL $$", false),
    ] {
        let world = world().await;
        world.stage("pi", 1, &output, ending);
        world.stage("pi", 2, &recording("pi", "answer"), "exit 0");
        let ran = world.via("pi", &[]).await;
        assert_eq!((ran.code, world.runs_of("pi")), if is_retried { (0, 2) } else { (4, 1) }, "{ran:?}");
        assert_eq!(ran.stderr.contains("could not verify"), !is_retried, "{ran:?}");
    }
}

#[tokio::test]
async fn a_program_that_prints_no_event_fails_with_the_end_of_its_stderr() {
    let world = world().await;
    world.stage("claude", 1, "", "yes noise | head -n 100000 >&2; echo please log in >&2; exit 2");
    let ran = world.via("claude,codex", &[]).await;
    assert_eq!((ran.code, world.runs_of("codex")), (1, 0), "{ran:?}");
    assert!(ran.stderr.contains("please log in") && ran.stderr.len() < 4096, "{ran:?}");
}

#[tokio::test]
async fn what_a_program_leaves_running_does_not_hold_up_its_answer() {
    let world = world().await;
    world.stage("codex", 1, &recording("codex", "answer"), "sleep 600 & echo $! >pid");
    assert_answered(&world.via("codex", &[]).await);
    world.wait_for_death("pid").await;
}

#[tokio::test]
async fn a_program_does_not_outlive_a_cancel_or_a_kill() {
    for (how, code) in [(Signal::INT, 130), (Signal::KILL, -1)] {
        let world = world().await;
        world.stage("codex", 1, "", "sleep 600 & echo $! >pid; wait");
        let sprag = world.command(&["run", "--via", "codex", "wait"]).spawn().unwrap();
        world.wait_for_file("pid").await;
        signal(&sprag, how);
        assert_eq!(finish(sprag).await.code, code);
        world.wait_for_death("pid").await;
    }
}
