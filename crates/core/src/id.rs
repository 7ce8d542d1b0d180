//! Typed ids. They name things; order always comes from `seq`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Millis;

/// The longest id that is accepted from outside.
const MAX_ID_BYTES: usize = 128;

/// Text that cannot be an id. Ids become file names, so their alphabet is narrow.
#[derive(Debug, thiserror::Error)]
#[error("an id is 1 to {MAX_ID_BYTES} letters, digits, '_', '-', '.' or ':', and starts with a letter or digit")]
pub struct InvalidId;

/// What makes a new id unique. The caller supplies the time and the random bits.
#[derive(Clone, Copy, Debug)]
pub struct IdSeed {
    pub at: Millis,
    /// Tells apart the ids of one millisecond; below 4096.
    pub counter: u16,
    pub random: u128,
}

impl IdSeed {
    /// Twelve hex digits of time and fourteen random characters, so that ids sort roughly by age.
    fn encode(self, prefix: &str, newest_first: bool) -> String {
        const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        let time = (self.at.0 << 12) + u64::from(self.counter);
        let time = if newest_first { !time } else { time } & 0xffff_ffff_ffff;
        let mut id = format!("{prefix}_{time:012x}");
        id.extend((0..14).map(|place| char::from(ALPHABET[(self.random / 62u128.pow(place) % 62) as usize])));
        id
    }
}

fn check(text: &str) -> Result<(), InvalidId> {
    let fits = text.len() <= MAX_ID_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.:".contains(&b));
    if fits { Ok(()) } else { Err(InvalidId) }
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident $(, $prefix:literal, newest_first: $newest_first:literal)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            $(pub fn new(seed: IdSeed) -> Self {
                Self(seed.encode($prefix, $newest_first))
            })?

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(text: String) -> Result<Self, InvalidId> {
                check(&text).map(|()| Self(text))
            }
        }

        impl std::str::FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id!(SessionId, "ses", newest_first: true);
id!(
    /// A user's message and the turn that answers it. It is an idempotency key within its session.
    MessageId, "msg", newest_first: false
);
id!(
    /// One model request, with its retries and its calls.
    StepId, "msg", newest_first: false
);
id!(
    /// A permission request.
    RequestId, "per", newest_first: false
);
id!(QuestionId, "que", newest_first: false);
id!(
    /// A tool call. Providers reuse their own ids, so this one is ours.
    CallId
);
id!(
    /// Output that was too large for the log.
    ArtifactId
);
id!(
    /// A folder that sessions work in.
    ProjectId
);

const TEMPLATE_COMMAND: &str = "call_piece_";

impl CallId {
    /// The id of a command in the template that a message is expanded from.
    pub fn of_template_command(message: &MessageId, ordinal: usize) -> Self {
        Self(format!("{TEMPLATE_COMMAND}{}_{ordinal}", &blake3::hash(message.0.as_bytes()).to_hex()[..26]))
    }

    /// The id of a command that a task's worker runs for the event at `seq`. `purpose` is one word.
    pub fn of_worker(purpose: &'static str, seq: u64) -> Self {
        Self(format!("{purpose}_{seq}"))
    }

    /// The id of a hook's run, or of what set it off.
    pub fn of_hooks(subject: &str) -> Self {
        Self(format!("hook_{}", &blake3::hash(subject.as_bytes()).to_hex()[..26]))
    }

    /// Names the journal of an undo or a redo.
    pub fn of_rewind(seed: IdSeed) -> Self {
        Self(seed.encode("rewind", false))
    }

    /// Names the journal of what a comparison of the tree adds to this call's own.
    pub fn comparison(&self) -> Self {
        Self(format!("{self}_comparison"))
    }

    /// Names the record of what this call's command has started with `&`.
    pub fn children(&self) -> Self {
        Self(format!("{self}_children"))
    }

    /// The id of the formatter that runs as number `ordinal` after this call.
    pub fn formatter(&self, ordinal: usize) -> Self {
        Self(format!("{self}_formatter_{ordinal}"))
    }

    pub fn is_formatter_of(&self, call: &Self) -> bool {
        self.0.strip_prefix(&call.0).is_some_and(|rest| rest.starts_with("_formatter_"))
    }

    /// Whether it is a command in the template of some other message.
    pub fn is_in_template_of_other(&self, message: &MessageId) -> bool {
        let stem = |id: &Self| id.0.rsplit_once('_').map(|(stem, _)| stem.to_owned());
        self.0.starts_with(TEMPLATE_COMMAND) && stem(self) != stem(&Self::of_template_command(message, 0))
    }

    /// The id of a step's call number `ordinal`, counted from zero.
    pub fn of(step: &StepId, ordinal: usize) -> Self {
        Self(format!("call_{}_{ordinal}", step.0.trim_start_matches("msg_")))
    }
}

impl SessionId {
    /// An id derived from another program's name for a session, so that the same name always finds the same session.
    pub fn known_as(project: &ProjectId, name: &str) -> Self {
        Self(format!("ses_{}", &blake3::hash(format!("{project} {name}").as_bytes()).to_hex()[..26]))
    }
}

impl MessageId {
    pub(crate) fn unchecked(text: String) -> Self {
        Self(text)
    }

    /// The id under which a call's prompt goes to its subagent.
    pub fn of_task(call: &CallId) -> Self {
        Self(format!("msg_{}", call.0.trim_start_matches("call_")))
    }
}

impl ArtifactId {
    /// Derived from the call, so that a recovered call rewrites its artifact instead of adding one.
    pub fn output_of(call: &CallId) -> Self {
        Self(format!("out_{}", call.0.trim_start_matches("call_")))
    }

    pub fn patch_of(call: &CallId) -> Self {
        Self(format!("patch_{}", call.0.trim_start_matches("call_")))
    }
}

impl ProjectId {
    /// The same folder has the same id in every process.
    pub fn of(canonical_path: &str) -> Self {
        Self(format!("prj_{}", &blake3::hash(canonical_path.as_bytes()).to_hex()[..24]))
    }
}
