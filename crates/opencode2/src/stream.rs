//! `/api/event`. Each connection is a cursor over the log, so nothing queues for a slow one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::response::Response;
use futures_util::stream;
use serde_json::json;
use sprag_core::{Event, Live, Millis, Record, Session, SessionId};
use sprag_engine::{Error, SessionHandle, Tail, TailEntry};
use sprag_opencode::OpenCode;
use sprag_opencode::shared::{Broadcast, Folder, Subscriber, View, without_nulls};
use sprag_server::{ApiError, Caller, Outbox, Params};
use tokio::sync::broadcast;
use tokio::time::{Instant, Interval};

use crate::frame::Frame;
use crate::projector::Projector;
use crate::shape;

/// The TUI gives up a stream that has been silent for 45 s.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// A frame's `seq` is its event's, and in these low bits its place among that event's frames.
const INDEX_BITS: u32 = 16;
/// How many sessions a connection remembers as somebody else's.
const MAX_FOREIGN: usize = 10_000;
/// What clients must fetch again once the settings have changed.
const RELOADED: [&str; 6] =
    ["config.updated", "agent.updated", "command.updated", "skill.updated", "provider.updated", "model.updated"];

pub(crate) async fn events(
    State(app): State<OpenCode>,
    caller: Caller,
    Params(query): Params<Vec<(String, String)>>,
) -> Result<Response, ApiError> {
    let (subscriber, position) = (app.subscribers.join(), app.engine.position().await?);
    let types = query.into_iter().filter(|(name, _)| name == "types").map(|(_, kind)| kind).collect();
    let mut writer = Writer { out: Outbox::default(), types, position, frames_sent: 0 };
    let connected = json!({"id": writer.next_id(), "type": "server.connected", "data": {}});
    writer.out.event(None, [connected.to_string().into()]);
    let server = app.server.clone();
    let connection = Connection {
        tail: app.engine.tail(position),
        broadcasts: app.subscribers.broadcasts.subscribe(),
        heartbeat: tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT),
        followed: HashMap::new(),
        app,
        caller,
        subscriber,
        writer,
    };
    Ok(server.event_stream(stream::try_unfold(connection, async |mut connection| {
        connection.next().await.map(|chunk| Some((chunk, connection)))
    })))
}

/// A session with a turn under way, kept at hand so that its events cost no query.
struct Followed {
    handle: SessionHandle,
    folder: Arc<Folder>,
    projector: Projector,
    /// The events up to this `seq` were copied from another session, and are no news.
    copied_until: u64,
    /// That of its latest frame.
    seq: u64,
}

struct Connection {
    app: OpenCode,
    caller: Caller,
    subscriber: Arc<Subscriber>,
    tail: Tail,
    broadcasts: broadcast::Receiver<Arc<Broadcast>>,
    heartbeat: Interval,
    /// `None` for a session that is not this caller's to see.
    followed: HashMap<SessionId, Option<Followed>>,
    writer: Writer,
}

impl Connection {
    async fn next(&mut self) -> Result<Bytes, Error> {
        loop {
            if let Some(chunk) = self.writer.out.pop() {
                return Ok(chunk);
            }
            // Being asked for more shows that all before has been handed to the socket.
            self.subscriber.mark_sent(self.writer.position);
            tokio::select! {
                biased;
                _ = self.heartbeat.tick() => {
                    self.subscriber.mark_caught_up();
                    return Ok(Bytes::from_static(b": heartbeat\n\n"));
                }
                entry = self.tail.next() => self.take(entry?).await,
                Ok(broadcast) = self.broadcasts.recv() => self.relay(&broadcast),
            }
        }
    }

    async fn take(&mut self, entry: TailEntry) {
        self.writer.position = entry.position().unwrap_or(self.writer.position);
        match entry {
            TailEntry::Live { session, live } => self.live(&session, &live).await,
            TailEntry::Stored { record, .. } => self.stored(&record).await,
            TailEntry::Deleted { session, .. } => {
                self.followed.remove(&session);
                let owner = self.app.subscribers.deleted(&session).and_then(|summary| summary.principal);
                if self.caller.sees(owner.as_deref()) {
                    let mut seq = self.writer.position << INDEX_BITS;
                    self.writer.write(
                        None,
                        &mut seq,
                        sprag_engine::now(),
                        Frame::about(&session, "session.deleted", json!({})),
                    );
                }
                Some(())
            }
        };
    }

    fn relay(&mut self, Broadcast { directory, principal, frame }: &Broadcast) {
        let frames = match frame.kind {
            _ if !self.caller.sees(principal.as_deref()) => return,
            "server.instance.disposed" => RELOADED.map(|kind| Frame::new(kind, json!({}))).into(),
            kind if kind.starts_with("tui.") || kind == "mcp.status.changed" => {
                vec![Frame::new(kind, frame.properties.clone())]
            }
            _ => Vec::new(),
        };
        frames.into_iter().for_each(|frame| self.writer.write(Some(directory), &mut 0, sprag_engine::now(), frame));
    }

    /// A session that has been deleted meanwhile has nothing more to say.
    async fn stored(&mut self, record: &Record) -> Option<()> {
        let id = &record.session_id;
        self.follow(id).await;
        let Followed { handle, folder, projector, copied_until, seq } = self.followed.get_mut(id)?.as_mut()?;
        if matches!(record.event, Event::RewindFinished { refusal: None }) {
            projector.out.push(match shape::revert(handle).await.ok()? {
                Some(revert) => Frame::about(id, "session.revert.staged", json!({"revert": revert})),
                None => Frame::about(id, "session.revert.cleared", json!({})),
            });
        }
        let project = |session: &Session| {
            if record.seq == 1 && is_copy(session) {
                *copied_until = session.seq;
            }
            if record.seq > *copied_until {
                projector.stored(&View { session, folder }, record);
            }
            record.seq == session.seq && !session.has_work()
        };
        let is_idle = handle.inspect_from(record.seq, project).await.unwrap_or(true);
        *seq = record.seq << INDEX_BITS;
        for frame in projector.out.drain(..) {
            self.writer.write(Some(&folder.directory), seq, record.created_at, frame);
        }
        is_idle.then(|| drop(self.followed.remove(id)))
    }

    async fn live(&mut self, id: &SessionId, live: &Live) -> Option<()> {
        let Live::TextDelta { step, channel, offset, text } = live else { return None };
        self.follow(id).await;
        let Followed { handle, folder, projector, seq, .. } = self.followed.get_mut(id)?.as_mut()?;
        if !projector.is_streaming(step) {
            handle.inspect_from(0, |session| projector.learn(&View { session, folder }, step)).await.ok()?;
        }
        projector.text(step, *channel, *offset, text);
        for frame in projector.out.drain(..) {
            self.writer.write(Some(&folder.directory), seq, sprag_engine::now(), frame);
        }
        Some(())
    }

    async fn follow(&mut self, id: &SessionId) {
        if self.followed.contains_key(id) {
            return;
        }
        if self.followed.len() > MAX_FOREIGN {
            self.followed.retain(|_, followed| followed.is_some());
        }
        let Ok(handle) = self.app.engine.session(id).await else { return };
        let mut followed = None;
        if self.caller.sees(handle.principal()) {
            let folder = self.app.folders.at(handle.directory()).await;
            followed = Some(Followed { handle, folder, projector: Projector::default(), copied_until: 0, seq: 0 });
        }
        self.followed.insert(id.clone(), followed);
    }
}

/// A fork or an import is created with its history, in one commit. Told of its creation, a client would take it for
/// empty, and then announce each old turn's end.
fn is_copy(session: &Session) -> bool {
    session.imported_turns > 0 || session.turns.first().is_some_and(|turn| turn.finished_at == Some(session.created_at))
}

struct Writer {
    out: Outbox,
    /// The kinds of event that the client wants; with none, it wants all.
    types: Vec<String>,
    position: u64,
    frames_sent: u64,
}

impl Writer {
    /// It begins with the time, as ids of messages do, since clients make a message's id of some and compare those.
    fn next_id(&mut self) -> String {
        self.frames_sent += 1;
        format!("evt_{:012x}{:014x}", (sprag_engine::now().0 << 12) & 0xffff_ffff_ffff, self.frames_sent)
    }

    fn write(&mut self, directory: Option<&str>, seq: &mut u64, at: Millis, frame: Frame) {
        if !self.types.is_empty() && self.types.iter().all(|kind| kind != frame.kind) {
            return;
        }
        let id = frame.message.as_ref().map_or_else(|| self.next_id(), |message| message.replacen("msg_", "evt_", 1));
        let durable = frame.durable_version().map(|version| {
            *seq += 1;
            json!({"aggregateID": frame.data["sessionID"], "seq": *seq, "version": version})
        });
        let location = directory.map(|directory| json!({"directory": directory}));
        let head = json!({"id": id, "created": at, "type": frame.kind, "location": location, "durable": durable});
        // The data is a piece of its own, so that connections can share it if it is large.
        let mut head = without_nulls(head).to_string();
        head.pop();
        let data = serde_json::to_vec(&frame.data).unwrap_or_default();
        self.out.event(None, [head.into(), r#","data":"#.into(), data, "}".into()]);
    }
}
