//! Bridge lines: framing does not depend on how the bytes arrive, and each line is a sound request or has an error.

#![no_main]

#[path = "../../crates/bridge/src"]
#[expect(dead_code, reason = "only the reading is used")]
mod bridge {
    pub(crate) mod request;
    pub(crate) mod wire;
}

/// Stands in for the bridge's, which also translates the engine's errors.
mod error {
    pub(crate) struct BridgeError(pub(crate) String);

    impl BridgeError {
        pub(crate) fn new(_code: &str, message: impl ToString) -> Self {
            Self(message.to_string())
        }

        pub(crate) fn invalid(message: impl ToString) -> Self {
            Self(message.to_string())
        }

        pub(crate) fn with(self, _details: serde_json::Value) -> Self {
            self
        }
    }
}

use bridge::request::Request;
use bridge::wire::{Line, Lines};
use futures_util::FutureExt;
use serde_json::Value;
use tokio::io::AsyncReadExt;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (first, rest) = input.split_at(input.len() / 3);
    let (second, third) = rest.split_at(rest.len() / 2);
    let mut lines = Lines::new(first.chain(second).chain(third));
    for wanted in input.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()) {
        let Some(Some(Line::Whole(line))) = lines.next().now_or_never() else { panic!("a line is lost") };
        assert_eq!(line, wanted.strip_prefix("\u{feff}".as_bytes()).unwrap_or(wanted));
        mending_harms_nothing(&line);
        read(line);
    }
    assert!(matches!(lines.next().now_or_never(), Some(None)), "a line is made up");
});

fn mending_harms_nothing(line: &[u8]) {
    let mut mended = line.to_vec();
    sprag_core::repair_surrogates(&mut mended);
    assert!(mended == line || serde_json::from_slice::<Value>(line).is_err(), "good JSON was changed");
    if let Err(error) = serde_json::from_slice::<Value>(&mended) {
        // A raw value is checked for all but surrogates, depth and the range of numbers.
        let is_well_formed = serde_json::from_slice::<&serde_json::value::RawValue>(&mended).is_ok();
        let is_excused = ["recursion limit", "number out of range"].iter().any(|it| error.to_string().contains(it));
        assert!(!is_well_formed || is_excused, "half a pair is left: {error}");
    }
}

fn read(line: Vec<u8>) {
    match Request::parse(line) {
        Ok(Request::Chat(chat)) => {
            assert!(chat.limits().is_valid());
            assert!(chat.host_tools().is_sorted_by(|a, b| a.name < b.name), "a tool is offered twice");
            assert!(chat.system().is_none_or(|system| !system.trim().is_empty()));
            assert!(chat.ack()["version"].as_str().is_some_and(|version| version.starts_with("1.")));
        }
        Ok(Request::Cancel) => {}
        Err(error) => assert!(!error.0.is_empty()),
    }
}
