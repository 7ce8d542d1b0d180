//! Sprag's SQLite event log, artifacts, session ownership and subscriptions.
//!
//! Any number of processes may open one data folder. In each, one thread writes and one connection reads.

mod database;
mod encoding;
mod erasure;
mod error;
mod feeds;
mod folder;
mod large;
mod listing;
mod ownership;
mod reads;
mod salvage;
mod space;
mod store;
mod subscription;
mod tail;
mod upkeep;
mod wreck;
mod writer;
mod writes;

pub use error::StoreError;
pub use feeds::Notice;
pub use listing::{Page, Query};
pub use ownership::{Ownership, WaiterLock};
pub use salvage::{Rebuilt, Salvaged, salvage};
pub use store::Store;
pub use subscription::{Subscription, Watch};
pub use tail::{Entry, Tail};
pub use upkeep::Upkeep;
pub use writes::Append;
