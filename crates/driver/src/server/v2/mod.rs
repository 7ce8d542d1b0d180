//! OpenCode 2 as a server. It answers a prompt at once, and stores how the turn ended. So its history decides the result,
//! and its event stream only shows progress and says when to look.

mod family;
mod history;
mod requests;
pub(super) mod session;
mod transcript;
mod turn;

pub(super) use turn::ask;
