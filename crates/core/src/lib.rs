//! Sprag's vocabulary and decisions: events, the fold from events to a session, the choice of the next step, and
//! permission rules. Nothing here does I/O, reads a clock or knows a vendor's wire format.

mod call;
mod change;
mod event;
mod id;
mod permission;
mod prompt;
mod reply;
mod summary;
mod time;

pub use call::*;
pub use change::*;
pub use event::*;
pub use id::*;
pub use permission::*;
pub use prompt::*;
pub use reply::*;
pub use summary::*;
pub use time::*;
