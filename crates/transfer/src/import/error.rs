//! Why an export cannot be read.

use sprag_core::BrokenLog;

use super::values::{MAX_EXPORT_VALUES, MAX_ITEM_VALUES, MAX_KEPT_VALUES};

pub const MAX_EXPORT_BYTES: u64 = 512 << 20;
/// Of one session. Folding an event takes longer with every turn before it.
pub(super) const MAX_TURNS: usize = 20_000;
const NOT_AN_EXPORT: &str =
    "it is not an export; make one with `sprag session export --format json > FILE` or `opencode export ID > FILE`";

/// Each message is about the export, and includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is over {} MiB; export a fork with fewer turns", MAX_EXPORT_BYTES >> 20)]
    TooLarge,
    #[error("a session has over {MAX_TURNS} turns; export a fork with fewer")]
    TooManyTurns,
    #[error(
        "it holds over {MAX_EXPORT_VALUES} JSON values, {MAX_ITEM_VALUES} in one message, or {MAX_KEPT_VALUES} in \
         structured answers, schemas and the like; export a fork with fewer turns"
    )]
    TooManyValues,
    #[error("it is UTF-16; save it as UTF-8")]
    Utf16,
    #[error("{NOT_AN_EXPORT}")]
    NotAnExport,
    #[error("{0}, so {NOT_AN_EXPORT}")]
    NotJson(serde_json::Error),
    #[error("it is cut off at line {}; export it again, straight into a file", .0.line())]
    CutOff(serde_json::Error),
    #[error("{:.300}; export it again, or upgrade Sprag if a newer program wrote it", .0.to_string())]
    WrongShape(serde_json::Error),
    #[error("a newer Sprag wrote it; upgrade this one")]
    Newer,
    #[error("a session has no events")]
    NoEvents,
    #[error("a reply comes before any message; export it again")]
    ReplyWithoutMessage,
    #[error("{0}; export it again")]
    BrokenLog(BrokenLog),
}
