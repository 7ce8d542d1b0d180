//! Git's `proc-receive` hook: turns each pushed branch into a run, and tells git how that went.
//!
//! The gate's own branches move only when a run passes. So "Everything up-to-date" means delivered, and `--force` is
//! needed exactly when delivered work is rewritten.

use std::io::{self, Read, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sprag_engine::Environment;

use crate::error::refuse;
use crate::{Error, Gate, Options, Run, State, Step};

/// What the user is told during a push.
pub enum PushEvent<'a> {
    Admitted(&'a Run),
    /// An earlier run of the branch made fixes that this push leaves behind.
    Stranded(&'a Run),
    /// These two come only with `-o wait`.
    Changed(&'a Run),
    Stopped(&'a Run),
}

pub async fn receive(
    repository: &Path,
    env: &Environment,
    mut input: impl Read,
    mut output: impl Write,
    mut on_event: impl FnMut(PushEvent<'_>),
) -> Result<(), Error> {
    let gate = Gate::at(repository.parent().unwrap_or(repository), env);
    let (updates, options) = read_push(&mut input, &mut output).map_err(Error::file("the pipe from git"))?;
    let (is_newly_shallow, mut admitted) = (gate.learn_shallow_roots().await?, Vec::new());
    for update in &updates {
        let mut fields = update.splitn(3, ' ').skip(1);
        let (commit, name) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
        let run = if is_newly_shallow {
            refuse("the gate has only now learnt where this shallow clone's history ends; push again")
        } else {
            admit(&gate, name, commit, &options, &mut on_event).await
        };
        admitted.push((name, run));
    }
    let mut replies = Vec::new();
    for (name, run) in admitted {
        let result = match run {
            Ok((run, true)) => follow(&gate, run.id, &mut on_event).await,
            run => run.map(drop),
        };
        replies.push(match result {
            Ok(()) => format!("ok {name}"),
            Err(why) => format!("ng {name} {:.500}", why.to_string().replace(char::is_control, " ")),
        });
    }
    write_packets(&mut output, &replies).map_err(Error::file("the pipe to git"))
}

/// Also says whether the pusher wants to wait.
async fn admit(
    gate: &Gate,
    name: &str,
    commit: &str,
    options: &[String],
    on_event: &mut impl FnMut(PushEvent<'_>),
) -> Result<(Run, bool), Error> {
    let Some(branch) = name.strip_prefix("refs/heads/") else {
        return refuse("the gate checks branches only; push this to origin itself");
    };
    if commit.bytes().all(|digit| digit == b'0') {
        return refuse("the gate deletes nothing; delete the branch on origin itself");
    }
    let (options, waits) = parse_options(options)?;
    let run = gate.admit(branch, commit, options, None).await?;
    on_event(PushEvent::Admitted(&run));
    let previous = gate.runs()?.into_iter().find(|it| it.branch == branch && it.id < run.id);
    if let Some(previous) = previous.filter(Run::has_stranded_fixes)
        && !gate.git.is_ancestor(&previous.head, commit).await?
    {
        on_event(PushEvent::Stranded(&previous));
    }
    Ok((run, waits))
}

async fn follow(gate: &Gate, id: u64, on_event: &mut impl FnMut(PushEvent<'_>)) -> Result<(), Error> {
    let run = gate.wait(id, |run| on_event(PushEvent::Changed(run))).await?;
    on_event(PushEvent::Stopped(&run));
    if run.state == State::Passed { Ok(()) } else { refuse(format!("run {id}: {}", run.message.unwrap_or_default())) }
}

fn parse_options(given: &[String]) -> Result<(Options, bool), Error> {
    let (mut options, mut waits) = (Options::default(), false);
    for option in given {
        let option = option.strip_prefix("sprag.").unwrap_or(option);
        match option.split_once('=').unwrap_or((option, "")) {
            ("wait", "") => waits = true,
            ("intent", text) => options.intent = Some(text.into()),
            ("intent-base64" | "no-mistakes.intent", encoded) => match BASE64_STANDARD.decode(encoded) {
                Ok(text) => options.intent = Some(String::from_utf8_lossy(&text).into()),
                Err(error) => return refuse(format!("the intent is not base64: {error}")),
            },
            ("skip" | "no-mistakes.skip", names) => {
                // no-mistakes has a step that guesses the intent.
                for name in names.split(',').filter(|name| !matches!(name.trim(), "" | "intent")) {
                    options.skip.push(name.parse::<Step>().map_err(Error::Refused)?);
                }
            }
            _ => {
                return refuse(format!("there is no push option {option:.60}; use wait, skip=STEP,... or intent=TEXT"));
            }
        }
    }
    Ok((options, waits))
}

/// The lines `OLD NEW REF`, and the push options.
fn read_push(input: &mut impl Read, output: &mut impl Write) -> io::Result<(Vec<String>, Vec<String>)> {
    let has_options = read_packets(input)?.iter().any(|greeting| greeting.contains("push-options"));
    write_packets(output, &[if has_options { "version=1\0push-options" } else { "version=1" }.into()])?;
    Ok((read_packets(input)?, if has_options { read_packets(input)? } else { Vec::new() }))
}

/// Git's pkt-lines, up to a flush.
fn read_packets(input: &mut impl Read) -> io::Result<Vec<String>> {
    let mut packets = Vec::new();
    loop {
        let mut header = [0; 4];
        input.read_exact(&mut header)?;
        let length = usize::from_str_radix(&String::from_utf8_lossy(&header), 16).map_err(io::Error::other)?;
        let Some(length) = length.checked_sub(header.len()) else { return Ok(packets) };
        let mut packet = vec![0; length];
        input.read_exact(&mut packet)?;
        packets.push(String::from_utf8_lossy(&packet).trim_end_matches('\n').into());
    }
}

fn write_packets(output: &mut impl Write, packets: &[String]) -> io::Result<()> {
    packets.iter().try_for_each(|packet| writeln!(output, "{:04x}{packet}", packet.len() + 5))?;
    output.write_all(b"0000")?;
    output.flush()
}
