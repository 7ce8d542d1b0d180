//! The stream of updates that front ends draw: of one session, of some of its turns, or of all sessions.

mod all;
mod session;
mod turns;

pub use all::AllUpdates;
pub use session::SessionUpdates;
pub use turns::{Followed, Follower};
