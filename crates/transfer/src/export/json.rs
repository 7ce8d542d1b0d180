//! An export for programs: every event in its stored form, and the artifacts that they name.

use std::collections::HashMap;
use std::io::ErrorKind;

use serde_json::{Map, Value, json};
use sprag_core::{Channel, EVENT_VERSION, Event, PartialReply, Record};

use super::log::{ExportError, Log};
use crate::format::{EXPORT_VERSION, FORMAT};
use crate::redact::Redactor;

pub(crate) async fn document(logs: &[Log], redactor: &Redactor) -> Result<Value, ExportError> {
    let mut sessions = Vec::new();
    for log in logs {
        let mut records: Vec<Record> = log.records.iter().map(|record| (**record).clone()).collect();
        hide_across_batches(&mut records, redactor);
        let summary = log.session.summary();
        let mut session = json!({
            "id": summary.id,
            "parent": summary.parent,
            "title": summary.title,
            "events": records,
            "artifacts": artifacts(log).await?,
        });
        hide_in(&mut session, redactor);
        sessions.push(session);
    }
    Ok(json!({
        "format": FORMAT,
        "version": EXPORT_VERSION,
        "event_version": EVENT_VERSION,
        "sessions": sessions,
    }))
}

async fn artifacts(log: &Log) -> Result<Map<String, Value>, ExportError> {
    let outcomes = log.session.turns.iter().flat_map(|turn| turn.calls()).filter_map(|call| call.outcome());
    let mut artifacts = Map::new();
    for id in outcomes.flat_map(|outcome| outcome.artifacts()) {
        let path = log.handle.artifact_path(id);
        let read = match log.handle.workers_artifact(id).await? {
            Some(content) => Ok(content),
            None => tokio::fs::read(&path).await,
        };
        let text = match read {
            Err(error) if error.kind() == ErrorKind::NotFound => Value::Null,
            read => String::from_utf8_lossy(&read.map_err(|source| ExportError::Artifact { path, source })?).into(),
        };
        artifacts.insert(id.to_string(), text);
    }
    Ok(artifacts)
}

pub(super) fn hide_in(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => *text = redactor.hide(text),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_in(item, redactor)),
        Value::Object(fields) => {
            // An image holds no secret that a pattern could find, and a chance match would break it.
            fields.iter_mut().filter(|(name, _)| *name != "base64").for_each(|(_, field)| hide_in(field, redactor));
        }
        _ => {}
    }
}

/// A secret may be split between two batches of a stream. Such a stream is masked whole, into its first batch.
fn hide_across_batches(records: &mut [Record], redactor: &Redactor) {
    let mut streams: Vec<(Channel, PartialReply, Vec<usize>)> = Vec::new();
    let mut latest = HashMap::new();
    for (at, record) in records.iter().enumerate() {
        let Event::TextStreamed { step, channel, offset, text } = &record.event else { continue };
        let key = (step, *channel == Channel::Text);
        // Each attempt at a step starts from nothing.
        if *offset == 0 || !latest.contains_key(&key) {
            latest.insert(key, streams.len());
            streams.push((*channel, PartialReply::default(), Vec::new()));
        }
        let (_, reply, batches) = &mut streams[latest[&key]];
        reply.extend(*channel, *offset, text);
        batches.push(at);
    }
    for (channel, reply, batches) in streams {
        let mut masked = redactor.hide(reply.on(channel));
        if masked == reply.on(channel) {
            continue;
        }
        let mut written = 0;
        for at in batches {
            if let Event::TextStreamed { offset, text, .. } = &mut records[at].event {
                (*offset, *text) = (written, std::mem::take(&mut masked));
                written += text.len();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use sprag_core::Mask;

    use super::*;

    #[test]
    fn a_secret_that_is_split_between_batches_is_hidden() -> anyhow::Result<()> {
        let batch = |(offset, text): (usize, &str)| {
            let event = Event::TextStreamed { step: "a".parse()?, channel: Channel::Text, offset, text: text.into() };
            anyhow::Ok(Record { session_id: "a".parse()?, seq: 0, event, created_at: Default::default() })
        };
        let log = |batches: [(usize, &str); 3]| batches.into_iter().map(batch).collect::<anyhow::Result<Vec<_>>>();
        let mut records = log([(0, "a retry"), (0, "is sword"), (8, "fish!")])?;
        hide_across_batches(&mut records, &Redactor::new(&Mask::new(["swordfish".into()])));
        assert_eq!(records, log([(0, "a retry"), (0, "is [secret hidden]!"), (19, "")])?);
        Ok(())
    }
}
