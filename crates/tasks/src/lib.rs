//! Runs tasks in checkouts of their own, and lands their results.
//!
//! A task is a session, and [`Session::task_step`](sprag_core::Session::task_step) says what is next for it. A detached
//! worker process does that. There is no daemon: whoever looks at the [`Tasks`] or changes one starts the workers that
//! are missing, and so does each worker.

mod add;
mod cluster;
mod control;
mod diff;
mod error;
mod folder;
mod gate;
mod gc;
mod landing;
mod pack;
mod remove;
mod repository;
mod row;
mod scheduler;
mod tasks;
mod unpack;
mod variables;
mod via;
mod worker;

pub use add::{MAX_ADDED_TASKS, NewBatch, NewTask};
pub use cluster::{
    Cluster, Connector, KeptCheckout, NOT_BUILT, Origin, Pending, cluster_engines, end_processes_in, folder_within,
    git_for_origin, parse_label, portable_folder, use_cluster,
};
pub use control::Reply;
pub use diff::Diff;
pub use error::Error;
pub use gc::{Collected, collect};
pub use pack::Packed;
pub use row::{Details, Row};
pub use scheduler::{attach, keep_going};
pub use sprag_core::{CheckState, TaskId, TaskState, Via};
pub use tasks::{Changes, Tasks};
pub use unpack::Unpacked;
pub use worker::{Drain, work};
