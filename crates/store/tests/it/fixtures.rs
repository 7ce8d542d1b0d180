//! Stores, events and second processes for the tests.

use std::io::{BufRead, BufReader};
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use sprag_core::{Channel, Event, Live, Millis, Mode, ProjectId, Record, SessionId, Status, Summary, Usage};
use sprag_store::{Append, Notice, Store, Subscription};
use tempfile::TempDir;

pub(crate) fn new_store() -> Result<(TempDir, Store)> {
    let folder = TempDir::new()?;
    let store = Store::open(folder.path())?;
    Ok((folder, store))
}

pub(crate) fn sql(folder: &TempDir) -> Result<rusqlite::Connection> {
    Ok(rusqlite::Connection::open(folder.path().join("sprag.db"))?)
}

pub(crate) fn id<T: std::str::FromStr<Err = sprag_core::InvalidId>>(text: &str) -> T {
    text.parse().expect("a valid id")
}

pub(crate) fn events(session: &str, seqs: RangeInclusive<u64>) -> Append {
    events_saying(session, seqs, "text")
}

pub(crate) fn events_saying(session: &str, seqs: RangeInclusive<u64>, text: &str) -> Append {
    let summary = Summary {
        task: None,
        parent: None,
        cost_usd: None,
        agent: None,
        undone_from: None,
        archived_at: None,
        id: id(session),
        project_id: ProjectId::of("/repo"),
        directory: "/repo".into(),
        principal: None,
        title: text.chars().take(20).collect(),
        mode: Mode::Build,
        model: None,
        variant: None,
        status: Status::Idle,
        has_work: false,
        usage: Usage::default(),
        last_event_seq: *seqs.end(),
        created_at: Millis(1),
        updated_at: Millis(1),
    };
    let event = Event::TextStreamed { step: id("msg_1"), channel: Channel::Text, offset: 0, text: text.into() };
    let record = |seq| Arc::new(Record { session_id: id(session), seq, event: event.clone(), created_at: Millis(seq) });
    Append { summary, records: seqs.map(record).collect(), keys: Vec::new(), sync: false }
}

pub(crate) fn frame(text: &str) -> Live {
    Live::CallOutput { call: id("call_1"), text: text.into() }
}

pub(crate) async fn whole_log(store: &Store, session: &SessionId) -> Result<Vec<Arc<Record>>> {
    let mut log = Vec::new();
    loop {
        let page = store.read(session, log.len() as u64).await?;
        if page.is_empty() {
            return Ok(log);
        }
        log.extend(page);
    }
}

/// Fails a test that would otherwise hang.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> Result<T> {
    Ok(tokio::time::timeout(Duration::from_secs(60), future).await?)
}

/// Polls once.
pub(crate) async fn is_ready(future: impl Future) -> bool {
    tokio::select! { biased; _ = future => true, () = async {} => false }
}

/// The next notices: a stored one as its `seq`, a live one as its text.
pub(crate) async fn hear(subscription: &mut Subscription, count: usize) -> Result<String> {
    let mut heard = Vec::new();
    for _ in 0..count {
        heard.push(match soon(subscription.next()).await?? {
            Some(Notice::Stored(record)) => record.seq.to_string(),
            Some(Notice::Live(live)) => match &*live {
                Live::CallOutput { text, .. } | Live::TextDelta { text, .. } => text.clone(),
                Live::CallProgress { tool, .. } => tool.clone(),
            },
            None => "end".into(),
        });
    }
    Ok(heard.join(" "))
}

/// This test binary again, playing a role of `processes::second_process`.
pub(crate) struct Peer(pub Child);

impl Peer {
    pub(crate) fn start(role: &str, folder: &Path) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--exact", "processes::second_process", "--ignored", "--nocapture"]);
        command.env("PEER_ROLE", role).env("PEER_FOLDER", folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(Self(command.spawn()?))
    }

    pub(crate) fn wait_until_ready(&mut self) -> Result<()> {
        let output = BufReader::new(self.0.stdout.as_mut().context("no stdout")?);
        output
            .lines()
            .map_while(Result::ok)
            .find(|line| line.ends_with("ready"))
            .map(drop)
            .context("it never got ready")
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        anyhow::ensure!(self.0.wait()?.success(), "the second process failed");
        Ok(())
    }

    /// SIGKILL. Its stdin stays open.
    pub(crate) fn kill(&mut self) -> Result<()> {
        let stdin = self.0.stdin.take();
        self.0.kill()?;
        self.0.wait()?;
        self.0.stdin = stdin;
        Ok(())
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}
