//! `/event` and `/global/event`. Each connection is a cursor over the log, so nothing queues for a slow one.

use std::collections::{HashMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use futures_util::stream;
use serde_json::{Value, json};
use sprag_core::{Event, Live, Millis, Record, Session, SessionId, Summary, UndoState};
use sprag_engine::{Error, Notice, Query, SessionHandle, Subscription, Tail, TailEntry};
use sprag_server::{ApiError, Caller, Outbox};
use tokio::sync::broadcast;
use tokio::time::{Instant, Interval};

use crate::directory::Directory;
use crate::folder::{Folder, GLOBAL};
use crate::projector::{Frame, Projector};
use crate::shape::{self, View};
use crate::state::OpenCode;
use crate::subscribers::{Broadcast, Subscriber};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// A frame's id is its event's position, and in these low bits its index among that event's frames.
const INDEX_BITS: u32 = 16;
const LAST_INDEX: u64 = (1 << INDEX_BITS) - 1;
/// How many idle sessions a connection remembers, to describe their deletion.
const MAX_REMEMBERED: usize = 1000;

pub(crate) async fn global(
    State(app): State<OpenCode>,
    caller: Caller,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    respond(app, caller, None, &headers).await
}

pub(crate) async fn local(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    respond(app, caller, Some(directory), &headers).await
}

async fn respond(
    app: OpenCode,
    caller: Caller,
    directory: Option<String>,
    headers: &HeaderMap,
) -> Result<impl IntoResponse + use<>, ApiError> {
    let last_id = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let server = app.server.clone();
    let connection = Connection::open(app, caller, directory, last_id).await?;
    let chunks = stream::try_unfold(connection, async |mut connection| {
        connection.next().await.map(|chunk| Some((chunk, connection)))
    });
    Ok(server.event_stream(chunks))
}

/// A session with a turn under way, kept at hand so that its events cost no query.
struct Followed {
    handle: SessionHandle,
    folder: Arc<Folder>,
}

/// Part of one session's log, to be sent before the tail.
struct Replay {
    subscription: Subscription,
    until: u64,
}

struct Connection {
    app: OpenCode,
    caller: Caller,
    /// `None` on the global stream.
    directory: Option<String>,
    subscriber: Arc<Subscriber>,
    tail: Tail,
    position: u64,
    /// The frames up to this id are known to the client.
    known_id: u64,
    /// Once the tail is here, the requests that are still pending are announced.
    announce_at: Option<u64>,
    replays: VecDeque<Replay>,
    replayed: HashMap<SessionId, RangeInclusive<u64>>,
    /// `None` for a session that is not this connection's to see.
    followed: HashMap<SessionId, Option<Arc<Followed>>>,
    idle: HashMap<SessionId, Summary>,
    projector: Projector,
    heartbeat: Interval,
    broadcasts: broadcast::Receiver<Arc<Broadcast>>,
    out: Outbox,
    frames_sent: u64,
}

impl Connection {
    async fn open(
        app: OpenCode,
        caller: Caller,
        directory: Option<String>,
        last_id: Option<u64>,
    ) -> Result<Self, Error> {
        let (subscriber, missed) = (app.subscribers.join(), app.subscribers.missed());
        let end = app.engine.position().await?;
        // An id from beyond the log belongs to some other database.
        let last_id = last_id.filter(|id| id >> INDEX_BITS <= end);
        let position = last_id.map_or(end, |id| (id >> INDEX_BITS).saturating_sub(1));
        let mut this = Self {
            tail: app.engine.tail(position),
            broadcasts: app.subscribers.broadcasts.subscribe(),
            heartbeat: tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT),
            known_id: last_id.unwrap_or(0),
            announce_at: Some(end),
            replays: VecDeque::new(),
            replayed: HashMap::new(),
            followed: HashMap::new(),
            idle: HashMap::new(),
            projector: Projector::default(),
            out: Outbox::default(),
            frames_sent: 0,
            app,
            caller,
            directory,
            subscriber,
            position,
        };
        if last_id.is_none() {
            // Only the TUI needs to hear of a recovery; `run --attach` would take it for the end of its own turn.
            let is_global = this.directory.is_none();
            for missed in missed.into_iter().filter(|missed| is_global || !missed.is_recovery) {
                let (seq, at) = missed.since;
                this.plan_replay(
                    &missed.session,
                    |session| if missed.is_recovery { step_start(session, seq, at) } else { seq },
                )
                .await;
            }
            for summary in this.busy_sessions().await? {
                this.plan_replay(&summary.id, |session| {
                    step_start(session, summary.last_event_seq, summary.updated_at)
                })
                .await;
            }
        }
        // With an id, a client that is cut off during the replays would resume after them.
        let id = (last_id.is_none() && this.replays.is_empty()).then_some(end << INDEX_BITS | LAST_INDEX);
        this.write(None, id, Frame::bare("server.connected"));
        Ok(this)
    }

    async fn busy_sessions(&mut self) -> Result<Vec<Summary>, Error> {
        let (principal, directory) = (self.caller.principal.clone(), self.directory.clone());
        self.app.engine.all_sessions(Query { with_work: true, principal, directory, ..Query::default() }).await
    }

    async fn plan_replay(&mut self, id: &SessionId, after: impl FnOnce(&Session) -> u64) {
        let Some(followed) = self.follow(id).await.filter(|_| !self.replayed.contains_key(id)) else { return };
        if let Ok((after, until)) = followed.handle.inspect(|session| (after(session), session.seq)).await
            && after < until
        {
            self.replays.push_back(Replay { subscription: followed.handle.subscribe(after), until });
            self.replayed.insert(id.clone(), after + 1..=until);
        }
    }

    async fn next(&mut self) -> Result<Bytes, Error> {
        loop {
            if let Some(chunk) = self.out.pop() {
                return Ok(chunk);
            } else if let Some(replay) = self.replays.front_mut() {
                let (notice, until) = (replay.subscription.next().await?, replay.until);
                match notice {
                    Some(Notice::Stored(record)) => {
                        self.replays.pop_front_if(|_| record.seq >= until);
                        self.stored(&record, None).await;
                    }
                    Some(Notice::Live(_)) => {}
                    None => drop(self.replays.pop_front()),
                }
            } else if self.announce_at.take_if(|at| self.position >= *at).is_some() {
                self.announce_pending().await?;
            } else {
                // Being asked for more shows that all before has been handed to the socket.
                self.subscriber.mark_sent(self.position);
                self.wait().await?;
            }
        }
    }

    async fn wait(&mut self) -> Result<(), Error> {
        tokio::select! {
            biased;
            entry = self.tail.next() => self.take(entry?).await,
            received = self.broadcasts.recv() => {
                if let Ok(Broadcast { directory, principal, frame }) = received.as_deref()
                    && self.sees(directory, principal.as_deref())
                    // Only the second line has this event.
                    && frame.kind != "mcp.status.changed"
                {
                    let folder = match directory.as_str() {
                        GLOBAL => Folder::global().into(),
                        directory => self.app.folders.at(directory).await,
                    };
                    self.write(Some(&folder), None, frame.clone());
                }
            }
            _ = self.heartbeat.tick() => {
                self.subscriber.mark_caught_up();
                self.write(None, None, Frame::bare("server.heartbeat"));
            }
        }
        Ok(())
    }

    async fn take(&mut self, entry: TailEntry) {
        self.position = entry.position().unwrap_or(self.position);
        match entry {
            TailEntry::Live { session, live } => self.live(&session, &live).await,
            TailEntry::Stored { position, record } => {
                if !self.replayed.get(&record.session_id).is_some_and(|replayed| replayed.contains(&record.seq)) {
                    self.stored(&record, Some(position)).await;
                }
            }
            TailEntry::Deleted { position, session } => {
                self.followed.remove(&session);
                let summary = self.idle.remove(&session).or_else(|| self.app.subscribers.deleted(&session));
                if let Some(summary) = summary.filter(|it| self.sees(&it.directory, it.principal.as_deref())) {
                    let folder = self.app.folders.at(&summary.directory).await;
                    let info = json!({"sessionID": session, "info": shape::listed_session(&summary, &folder)});
                    self.write(Some(&folder), Some(position << INDEX_BITS), Frame::new("session.deleted", info));
                }
            }
        }
    }

    async fn stored(&mut self, record: &Record, position: Option<u64>) {
        let id = &record.session_id;
        let (mut frames, mut is_idle) = (Vec::new(), matches!(record.event, Event::TurnFinished { .. }));
        if let Some(followed) = self.follow(id).await {
            let Followed { handle, folder } = &*followed;
            if let Some(diff) = diff_after(handle, record).await {
                frames.push(Frame::new("session.diff", json!({"sessionID": id, "diff": diff})));
            }
            let project = |session: &Session| {
                self.projector.stored(&View { session, folder }, record, position.is_none(), &mut frames);
                (record.seq == session.seq && !session.has_work()).then(|| session.summary())
            };
            // A session that has been deleted meanwhile has nothing more to say.
            let summary = handle.inspect_from(record.seq, project).await.ok().flatten();
            if is_idle && summary.is_some() {
                self.app.subscribers.mark_delivered(id);
            }
            is_idle = summary.is_some();
            if self.idle.len() >= MAX_REMEMBERED {
                self.idle.clear();
            }
            self.idle.extend(summary.map(|summary| (id.clone(), summary)));
            self.write_numbered(folder, position, frames);
        }
        if is_idle || self.followed.len() > MAX_REMEMBERED * 10 {
            self.followed.retain(|other, followed| other != id && followed.is_some());
        }
    }

    async fn live(&mut self, id: &SessionId, live: &Live) {
        let Some(followed) = self.follow(id).await else { return };
        let (Followed { handle, folder }, mut frames) = (&*followed, Vec::new());
        if !self.projector.knows(live) {
            let _ = handle
                .inspect_from(0, |session| self.projector.learn(&View { session, folder }, live, &mut frames))
                .await;
        }
        self.projector.live(live, &mut frames);
        frames.into_iter().for_each(|frame| self.write(Some(folder), None, frame));
    }

    async fn announce_pending(&mut self) -> Result<(), Error> {
        for summary in self.busy_sessions().await? {
            let Some(followed) = self.follow(&summary.id).await else { continue };
            let (Followed { handle, folder }, mut frames) = (&*followed, Vec::new());
            let _ =
                handle.inspect(|session| self.projector.announce_pending(&View { session, folder }, &mut frames)).await;
            frames.into_iter().for_each(|frame| self.write(Some(folder), None, frame));
        }
        Ok(())
    }

    fn sees(&self, directory: &str, principal: Option<&str>) -> bool {
        self.caller.sees(principal) && self.directory.as_ref().is_none_or(|own| own == directory)
    }

    async fn follow(&mut self, id: &SessionId) -> Option<Arc<Followed>> {
        if let Some(followed) = self.followed.get(id) {
            return followed.clone();
        }
        let handle = self.app.engine.session(id).await.ok()?;
        let followed = match self.sees(handle.directory(), handle.principal()) {
            true => Some(Arc::new(Followed { folder: self.app.folders.at(handle.directory()).await, handle })),
            false => None,
        };
        self.followed.insert(id.clone(), followed.clone());
        followed
    }

    fn write_numbered(&mut self, folder: &Folder, position: Option<u64>, frames: Vec<Frame>) {
        let is_known = position.is_some_and(|position| position <= self.known_id >> INDEX_BITS);
        let mut ids = (0..).map_while(|index| Some(position? << INDEX_BITS | LAST_INDEX.min(index)));
        for frame in frames.into_iter().filter(|frame| !(is_known && frame.is_live)) {
            self.write(Some(folder), if frame.is_live { None } else { ids.next() }, frame);
        }
        if is_known {
            self.projector.forget_replies();
        }
    }

    fn write(&mut self, folder: Option<&Folder>, id: Option<u64>, Frame { kind, properties, .. }: Frame) {
        if id.is_some_and(|id| id <= self.known_id) {
            return;
        }
        self.frames_sent += 1;
        let name = match id {
            Some(id) => format!("evt_{id:016x}"),
            None => format!("evt_{:016x}_{:x}", self.position << INDEX_BITS | LAST_INDEX, self.frames_sent),
        };
        let (around, end) = match (&self.directory, folder) {
            (Some(_), _) => (String::new(), "}"),
            (None, None) => (r#"{"payload":"#.into(), "}}"),
            (None, Some(folder)) => (
                format!(r#"{{"directory":{},"project":{},"payload":"#, json!(folder.directory), json!(folder.project)),
                "}}",
            ),
        };
        let start = format!(r#"{around}{{"id":"{name}","type":"{kind}","properties":"#);
        self.out.event(id, [start.into(), serde_json::to_vec(&properties).unwrap_or_default(), end.into()]);
    }
}

/// The session's new diff, if this event has changed it.
async fn diff_after(session: &SessionHandle, record: &Record) -> Option<Vec<Value>> {
    let has_changed = match &record.event {
        Event::RewindFinished { refusal } => refusal.is_none(),
        Event::TurnFinished { message, .. } => session
            .inspect_from(record.seq, |session| session.turn(message)?.changes().next().map(drop))
            .await
            .ok()?
            .is_some(),
        _ => false,
    };
    has_changed.then_some(())?;
    Some(shape::file_diffs(&session.diffs(|turn| turn.undo_state == UndoState::InEffect).await.ok()?))
}

/// The `seq` before the step that was under way when the session's log ended with `seq`, at time `at`.
fn step_start(session: &Session, seq: u64, at: Millis) -> u64 {
    let Some(turn) = session.turns.iter().find(|turn| turn.finished_at.is_none_or(|finished| finished > at)) else {
        return seq;
    };
    // Up to its first step, a turn is short enough to be sent whole.
    let later_steps = turn.steps.iter().skip(1).map(|step| step.started_seq);
    later_steps.rev().find(|started| *started <= seq).unwrap_or(turn.accepted_seq) - 1
}
