//! A task's pack: one that is accepted names only commits and a folder inside the repository, and can be written again.
//! Its log, which is also an export, is folded or refused, whatever events it holds.

#![no_main]

extern crate self as sprag_engine;

#[path = "../../crates/transfer/src/pack/file.rs"]
#[expect(dead_code, reason = "only the reading is used")]
mod file;
#[path = "../../crates/transfer/src/format.rs"]
#[expect(dead_code, reason = "only the version is used")]
mod format;
#[path = "../../crates/transfer/src/import"]
#[expect(dead_code, reason = "only Sprag's own format is read")]
mod import {
    mod error;
    mod session;
    mod sprag;
    mod values;

    pub(crate) use error::ReadError;

    pub(crate) fn read(log: &str) {
        drop(sprag::read(log.as_bytes()));
    }
}

use std::path::{Component, Path};

use file::Pack;
use sprag_core::{ContentId, Turn};

/// Stands in for the engine's.
#[derive(Clone, Debug)]
struct PastTurn;

impl PastTurn {
    fn of(_: &Turn) -> Option<Self> {
        Some(Self)
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Each line is an event. It is numbered here, so that a mutation which moves one gets as far as the fold.
    let events: Vec<_> =
        text.lines().zip(1..).map(|(it, seq)| format!(r#"{{"seq":{seq},"created_at":1,{it}}}"#)).collect();
    let session = format!(r#"{{"id":"ses_1","artifacts":{{}},"events":[{}]}}"#, events.join(","));
    import::read(&format!(r#"{{"version":1,"sessions":[{session}]}}"#));

    // Whoever crafts a pack can compute its checksum too.
    let Ok(pack) = Pack::parse(format!("{text}{}", ContentId::of(text.as_bytes()).0).as_bytes()) else { return };
    import::read(&pack.logs);
    let manifest = &pack.manifest;
    assert!(manifest.commits().into_iter().chain(&manifest.needs).all(|id| id.len() >= 40 && !id.starts_with('-')));
    assert!(Path::new(&manifest.folder).components().all(|it| matches!(it, Component::Normal(name) if name != ".git")));
    let parts = (pack.logs.clone(), pack.objects.clone());
    let again = Pack::parse(&pack.into_bytes().unwrap()).unwrap();
    assert_eq!((again.logs, again.objects), parts);
});
