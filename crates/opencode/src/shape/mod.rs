//! OpenCode's objects, made from a session.

mod diff;
mod fields;
mod message;
mod part;
mod request;
mod session;
mod tool;
mod view;

pub(crate) use diff::{file_diff, file_diffs, split_by_file};
pub(crate) use fields::{message_id, without_nulls};
pub(crate) use part::{text_part, text_part_id};
pub(crate) use session::{listed_session, retry_status};
pub(crate) use tool::{CallAt, Phase};
pub(crate) use view::View;
