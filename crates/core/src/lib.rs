//! Sprag's vocabulary and decisions: events, the fold from events to a session, the choice of the next step, and
//! permission rules. Nothing here does I/O, reads a clock or knows a vendor's wire format.

mod budget;
mod call;
mod change;
mod closing;
mod compaction;
mod contract;
mod ending;
mod event;
mod fold;
mod history;
mod id;
mod message;
mod next;
mod permission;
mod prompt;
mod recovery;
mod repetition;
mod reply;
mod session;
mod setup;
mod summary;
mod time;
mod tokens;
mod turn;

pub use budget::*;
pub use call::*;
pub use change::*;
pub use compaction::*;
pub use contract::*;
pub use ending::*;
pub use event::*;
pub use fold::*;
pub use id::*;
pub use message::*;
pub use next::*;
pub use permission::*;
pub use prompt::*;
pub use recovery::*;
pub use reply::*;
pub use session::*;
pub use setup::*;
pub use summary::*;
pub use time::*;
pub use tokens::*;
pub use turn::*;
