//! Agents of the Agent Client Protocol: one process for each attempt, with the driver as its editor.

mod conversation;
mod end;
mod transcript;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io};

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::RequestPermissionRequest;
use agent_client_protocol::{Agent, Client, Lines, UntypedMessage, on_receive_notification, on_receive_request};
use futures_util::{TryStreamExt, future};
use serde::de::IgnoredAny;
use sprag_engine::Environment;
use sprag_process::Guarded;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::sync::CancellationToken;

use self::conversation::{Conversation, Incoming};
use self::end::End;
use self::transcript::Transcript;
use crate::program::{LINGER, obeyed_by_any};
use crate::retry::AttemptError;
use crate::server::{SERVER_FILES, SPRAG_FILES};
use crate::{Answer, MAX_MESSAGE_BYTES, OnProgress, Task, Trust, child, trust};

/// What agents without a description of their own read in a project.
const OTHER_AGENTS_FILES: [&str; 9] =
    ["GEMINI.md", ".gemini", "QWEN.md", ".qwen", ".cursor", ".cursorrules", ".goosehints", ".kiro", ".rules"];
/// Messages that wait to be read. The agent's next one then waits too.
const BACKLOG: usize = 64;
/// How long an agent whose input has closed may take to exit, before it is told to.
const EXIT_WAIT: Duration = Duration::from_secs(1);

/// The command line of an agent that speaks the protocol on stdin and stdout.
#[derive(Clone, Debug)]
pub struct AcpAgent {
    line: String,
    program: String,
    args: Vec<String>,
}

impl AcpAgent {
    /// Splits the line as a shell would, but expands nothing.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let mut words = shlex::split(line)?.into_iter();
        Some(Self { line: line.into(), program: words.next()?, args: words.collect() })
    }

    /// The answer's value is not validated here.
    pub(crate) async fn attempt(
        &self,
        task: &Task,
        env: &Environment,
        on_progress: &mut OnProgress<'_>,
        cancel: &CancellationToken,
    ) -> Result<Answer, AttemptError> {
        if let Some(path) = task.trust.as_ref().and_then(|trust| self.obeyed_path(trust)) {
            return Err(trust::refusal("an ACP agent", path));
        }
        let mut command = child::command(&self.program, &task.directory, env);
        let (mut guarded, stdin, stdout, stderr) =
            Guarded::spawn_piped(command.args(&self.args)).map_err(|error| child::cannot_start(&command, &error))?;
        let (child, mut transcript) = (&mut guarded.child, Transcript::new(task, on_progress));
        let end = tokio::select! {
            biased;
            end = talk(stdin, stdout, task, &mut transcript, cancel) => end,
            // Something that it left behind may hold its output open.
            () = async { drop(child.wait().await); tokio::time::sleep(LINGER).await } => End::Lost(None),
        };
        let _ = tokio::time::timeout(EXIT_WAIT, child.wait()).await;
        guarded.end().await;
        transcript.finish(&self.to_string(), end, &stderr.text().await)
    }

    /// It is not known which files this agent obeys. So those of every known agent count, and any file on its command line.
    fn obeyed_path<'t>(&self, trust: &'t Trust) -> Option<&'t str> {
        let is_run =
            |path: &&str| self.args.iter().chain([&self.program]).any(|it| it.trim_start_matches("./") == *path);
        obeyed_by_any(trust, &[&SERVER_FILES[..], &SPRAG_FILES, &OTHER_AGENTS_FILES].concat())
            .or_else(|| trust.differing.iter().map(String::as_str).find(is_run))
    }
}

impl fmt::Display for AcpAgent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "acp:{}", self.line)
    }
}

async fn talk(
    stdin: ChildStdin,
    stdout: ChildStdout,
    task: &Task,
    transcript: &mut Transcript<'_, '_>,
    cancel: &CancellationToken,
) -> End {
    let (sender, incoming) = mpsc::channel(BACKLOG);
    let has_gap = transcript.has_gap.clone();
    let lines = FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES));
    let lines = lines.and_then(|line| {
        let fits = !sprag_core::has_too_many_values(line.as_bytes());
        future::ready(if fits { Ok(line) } else { Err(LinesCodecError::MaxLineLengthExceeded) })
    });
    let has_overflowed = Arc::<AtomicBool>::default();
    let overflow = has_overflowed.clone();
    let lines = lines
        .inspect_err(move |error| overflow.store(matches!(error, LinesCodecError::MaxLineLengthExceeded), Relaxed));
    let lines = lines.map_ok(|line| sprag_core::with_surrogates_repaired(&line).into_owned());
    let lines = lines.map_err(io::Error::other).try_filter(move |line| {
        let is_message = line.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(line).is_ok();
        // A launcher may print a banner, which is no message. Anything else may have been a call.
        has_gap.fetch_or(!is_message && line.contains('{'), Relaxed);
        future::ready(is_message)
    });
    let sink = futures_util::sink::unfold(stdin, |mut stdin, line: String| async move {
        stdin.write_all((line + "\n").as_bytes()).await.map(|()| stdin)
    });
    let mut end = None;
    let connected = Client
        .v1()
        // Untyped, so that a call counts even if the rest of its update cannot be read.
        .on_receive_notification(
            async |message: UntypedMessage, _| {
                if message.method() == "session/update" {
                    let _ = sender.send(Incoming::Update(message.into_parts().1)).await;
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async |request: RequestPermissionRequest, responder, _| {
                let _ = sender.send(Incoming::Request(Box::new((request, responder)))).await;
                Ok(())
            },
            on_receive_request!(),
        )
        .connect_with(Lines::new(sink, lines), async |agent: ConnectionTo<Agent>| {
            end = Some(Conversation { agent, incoming, transcript, cancel: &cancel.child_token() }.run(task).await);
            Ok(())
        })
        .await;
    match end.unwrap_or_else(|| End::Lost(connected.err())) {
        End::Lost(_) if has_overflowed.load(Relaxed) => End::LongLine,
        end => end,
    }
}
