//! How an attempt with an agent ends.

use agent_client_protocol::v1::schema::StopReason;
use agent_client_protocol::{Error, is_connection_terminated, is_incoming_transport_closed};

pub(super) enum End {
    Stopped(StopReason),
    /// The agent answered with an error.
    Failed(Error),
    /// It cannot do what the task needs, and was not sent the prompt.
    Unsupported(String),
    /// It exited, or cannot be read any more.
    Lost(Option<Error>),
    LongLine,
    Cancelled,
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        let is_lost = is_incoming_transport_closed(&error) || is_connection_terminated(&error);
        if is_lost { Self::Lost(None) } else { Self::Failed(error) }
    }
}
