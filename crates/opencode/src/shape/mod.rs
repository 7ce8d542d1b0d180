//! OpenCode's objects, made from a session.

mod agent;
mod diff;
mod fields;
mod message;
mod part;
mod permission;
mod request;
mod session;
mod tool;
mod view;

pub use agent::{agent_name, agent_rules, role_name};
pub(crate) use diff::{file_diff, split_by_file};
pub use diff::{file_diffs, patches};
pub use fields::{message_id, tokens, without_nulls};
pub(crate) use part::{text_part, text_part_id};
pub use permission::{Choice, Permission};
pub(crate) use session::{listed_session, retry_status};
pub use tool::CallAt;
pub(crate) use tool::Phase;
pub use view::View;
