//! Sprag's SQLite event log, artifacts, session ownership and subscriptions.
//!
//! Any number of processes may open one data folder. In each, one thread writes and one connection reads.

mod damaged;
mod data_dir;
mod database;
mod encoding;
mod erasure;
mod error;
mod feeds;
mod large;
mod limits;
mod listing;
mod maintenance;
mod notice;
mod orphans;
mod ownership;
mod private;
mod reads;
mod replica;
mod salvage;
mod session_lock;
mod space;
mod store;
mod subscription;
mod tail;
mod writer;
mod writes;

pub use error::StoreError;
pub use listing::{Page, Query, UsedFolder};
pub use maintenance::Maintenance;
pub use notice::{Notice, TailEntry};
pub use ownership::{Ownership, WaiterLock};
pub use replica::{Pending, Primary, Pulled};
pub use salvage::{Rebuilt, Salvaged, salvage};
pub use session_lock::SessionLock;
pub use store::Store;
pub use subscription::{Subscription, Watch};
pub use tail::Tail;
pub use writes::Append;
