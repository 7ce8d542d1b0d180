//! One request that may have an effect, from sending it to its result, with the server's questions in between.

use std::pin::pin;
use std::time::Duration;

use rmcp::model::{CancelledNotificationParam, ClientRequest, InputResponses, RequestId, ServerResult};
use rmcp::service::{PeerRequestOptions, ServiceError};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::connection::{CONTROL_TIMEOUT, Connection};
use crate::elicitation::{self, Asker};
use crate::error::{self, McpError};
use crate::handler::Signal;

/// Each report of progress starts it again.
const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// However much progress is reported, unless the server's own timeout is longer. Waiting for the user does not count.
const MAX_CALL_TIME: Duration = Duration::from_secs(60 * 60);
/// How often a server may send one request back for more input, and how much it may ask each time.
const MAX_ROUNDS: u32 = 16;
const MAX_INPUT_REQUESTS: usize = 16;
/// Times the number of the round, if the server only wants to be asked again.
const ROUND_PAUSE: Duration = Duration::from_millis(250);

/// What a server of revision 2026-07-28 needs in order to go on with a request that it has sent back.
#[derive(Default)]
pub(crate) struct Continuation {
    pub(crate) responses: Option<InputResponses>,
    pub(crate) state: Option<String>,
}

impl Connection {
    /// The request is sent again only when the server says that it cannot go on without that.
    pub(crate) async fn exchange(
        &self,
        request: impl Fn(Continuation) -> ClientRequest,
        asker: &dyn Asker,
        cancel: &CancellationToken,
    ) -> Result<ServerResult, McpError> {
        let mut continuation = Continuation::default();
        for round in 1..=MAX_ROUNDS {
            let wanted = match self.send(request(continuation), asker, cancel).await? {
                ServerResult::InputRequiredResult(wanted) => json!(wanted),
                ServerResult::CustomResult(result) if result.0["resultType"] == "input_required" => result.0,
                result => return Ok(result),
            };
            let gathered = cancel.run_until_cancelled(self.gather(&wanted, round, asker)).await;
            continuation = gathered.ok_or_else(|| McpError::Cancelled { server: self.name.clone() })??;
        }
        Err(self.unanswered(format!("it still wanted more input after {MAX_ROUNDS} rounds")))
    }

    async fn gather(&self, wanted: &Value, round: u32, asker: &dyn Asker) -> Result<Continuation, McpError> {
        let requests = Vec::from_iter(wanted["inputRequests"].as_object().into_iter().flatten());
        let state = wanted["requestState"].as_str().map(String::from);
        if let Some((_, other)) = requests.iter().find(|(_, request)| request["method"] != elicitation::METHOD) {
            return Err(
                self.unanswered(format!("it needs {:.100}, which Sprag does not offer", other["method"].to_string()))
            );
        }
        // With nothing added, the next request would simply be the same call again.
        if requests.len() > MAX_INPUT_REQUESTS || (requests.is_empty() && state.is_none()) {
            return Err(self.unanswered(format!("it must ask for 1 to {MAX_INPUT_REQUESTS} inputs at a time")));
        }
        if requests.is_empty() {
            sleep(ROUND_PAUSE * round).await;
        }
        let (mut responses, never) = (InputResponses::new(), CancellationToken::new());
        for (key, request) in requests {
            let result = elicitation::answer(&self.name, &request["params"], asker, &never).await;
            responses.insert(key.clone(), json!(result));
        }
        Ok(Continuation { responses: Some(responses).filter(|it| !it.is_empty()), state })
    }

    async fn send(
        &self,
        request: ClientRequest,
        asker: &dyn Asker,
        cancel: &CancellationToken,
    ) -> Result<ServerResult, McpError> {
        let (server, mut in_flight) = (self.name.clone(), self.handler.register());
        let sent = match self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await {
            Ok(sent) => sent,
            Err(error) => {
                return Err(McpError::Unavailable { server, cause: self.fail(error::of_request(&error)).await });
            }
        };
        in_flight.identify(&sent);
        let (id, timeout) = (sent.id.clone(), self.timeout.unwrap_or(DEFAULT_CALL_TIMEOUT));
        let (mut answer, mut time_left) = (pin!(sent.await_response()), MAX_CALL_TIME.max(timeout));
        let answer = loop {
            let since = Instant::now();
            let signal = tokio::select! {
                biased;
                answer = &mut answer => break answer,
                () = cancel.cancelled() => {
                    self.cancel(id, "the turn was stopped").await;
                    return Err(McpError::Cancelled { server });
                }
                () = sleep(timeout.min(time_left)) => {
                    self.cancel(id, "request timeout").await;
                    break Err(ServiceError::Timeout { timeout: if time_left < timeout { MAX_CALL_TIME } else { timeout } });
                }
                signal = in_flight.signals.recv(), if !time_left.is_zero() => signal,
            };
            time_left = time_left.saturating_sub(since.elapsed());
            let Some(Signal::Elicitation { params, withdrawn, result }) = signal else { continue };
            in_flight.set_asking(true);
            tokio::select! {
                answer = &mut answer => break answer,
                () = cancel.cancelled() => {}
                given = elicitation::answer(&server, &params, asker, &withdrawn) => drop(result.send(given)),
            }
            in_flight.set_asking(false);
        };
        drop(in_flight);
        match answer {
            Ok(result) => Ok(result),
            Err(error) if error::is_refusal(&error) => {
                Err(McpError::Refused { server, cause: error::of_request(&error) })
            }
            Err(error) => Err(self.unanswered(self.check_alive(error::of_request(&error)).await)),
        }
    }

    async fn cancel(&self, id: RequestId, reason: &str) {
        let notice = CancelledNotificationParam::new(Some(id), Some(reason.into()));
        let _ = tokio::time::timeout(CONTROL_TIMEOUT, self.peer.notify_cancelled(notice)).await;
    }

    pub(crate) fn unanswered(&self, cause: impl Into<String>) -> McpError {
        McpError::Unanswered { server: self.name.clone(), cause: cause.into() }
    }
}
