//! The scripted model: replies read from a file, for tests and demonstrations.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use sprag_core::{Cause, Channel, Failure, Reply, Usage, with_surrogates_repaired};

use crate::reply::ReplyBuilder;
use crate::request_error::RequestError;

const MAX_SCRIPT_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Step {
    text: String,
    reasoning: String,
    calls: Vec<Call>,
    delay_ms: u64,
    #[serde(with = "Counts")]
    usage: Usage,
}

/// A [`Usage`] in which any count may be left out.
#[derive(Deserialize)]
#[serde(remote = "Usage", default = "Usage::default", deny_unknown_fields)]
struct Counts {
    input: u64,
    output: u64,
    reasoning: u64,
    cache_read: u64,
    cache_write: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    tool: String,
    /// A string is passed on as it is, so that a script can make a malformed call.
    arguments: Option<Value>,
}

/// Plays step `number`, counted from zero. The file is read each time, so nothing is lost with the process.
pub(crate) async fn play(path: &Path, number: usize, reply: &mut ReplyBuilder<'_>) -> Result<Reply, Failure> {
    let failure = |cause, problem: String| Failure::new(cause, format!("The script {} {problem}.", path.display()));
    let steps = load(path).await.map_err(|error| {
        failure(
            Cause::Setup,
            format!("cannot be read: {error}. It must be a JSON list of steps, such as [{{\"text\": \"hi\"}}]"),
        )
    })?;
    let Some(step) = steps.get(number) else {
        let problem = format!("has no step {}. Add one, or start a new session", number + 1);
        return Err(failure(Cause::Provider, problem));
    };
    if step.delay_ms > 0 {
        tokio::time::sleep(Duration::from_millis(step.delay_ms)).await;
    }
    perform(step, reply).map_err(|error| failure(Cause::Setup, format!("{error}. Mend step {}", number + 1)))
}

async fn load(path: &Path) -> io::Result<Vec<Step>> {
    let metadata = tokio::fs::metadata(path).await?;
    if !metadata.is_file() || metadata.len() > MAX_SCRIPT_BYTES {
        return Err(io::Error::other(format!("it is not a file of at most {} MiB", MAX_SCRIPT_BYTES >> 20)));
    }
    let text = tokio::fs::read_to_string(path).await?;
    Ok(serde_json::from_str(&with_surrogates_repaired(text.trim_start_matches('\u{feff}')))?)
}

fn perform(step: &Step, reply: &mut ReplyBuilder<'_>) -> Result<Reply, RequestError> {
    reply.identify("", "scripted");
    reply.usage = step.usage;
    for (channel, text) in [(Channel::Reasoning, &step.reasoning), (Channel::Text, &step.text)] {
        text.split_inclusive(' ').for_each(|word| reply.write(channel, word));
    }
    for call in &step.calls {
        let arguments = call.arguments.as_ref().map(|it| it.as_str().map_or_else(|| it.to_string(), String::from));
        let number = reply.open_call()?;
        reply.extend_call(number, "", &call.tool, &arguments.unwrap_or_default());
    }
    reply.finish()
}
