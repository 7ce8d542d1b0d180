//! The ways to reach a server. Each passes what it receives through [`screen`](screen::screened).

pub(crate) mod endpoint;
pub(crate) mod screen;
pub(crate) mod sse;
pub(crate) mod stdio;
pub(crate) mod streamable;
