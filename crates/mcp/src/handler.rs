//! Takes what a server sends of its own accord, and passes it to the request that it is about.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::select_all;
use parking_lot::Mutex;
use rmcp::ClientHandler;
use rmcp::model::{
    ClientCapabilities, ClientConfig, CustomRequest, CustomResult, ElicitRequestParams, ElicitResult,
    ElicitationAction, ElicitationCapability, ErrorCode, ErrorData, Implementation, ProgressNotificationParam,
    ProgressToken, ProtocolVersion, RequestId,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext, RequestHandle, RoleClient};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

/// How long a question waits for the other calls to end, if it is not known which of them has asked it.
const ATTRIBUTION_WAIT: Duration = Duration::from_secs(10);
const MAX_QUEUED_SIGNALS: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Handler {
    pub(crate) tools_changed: Arc<AtomicBool>,
    in_flight: Arc<Mutex<Vec<Entry>>>,
}

struct Entry {
    /// Not known until the request has been sent.
    ids: Option<(RequestId, ProgressToken)>,
    is_asking: bool,
    signals: mpsc::Sender<Signal>,
}

pub(crate) enum Signal {
    Progress,
    Elicitation { params: Value, withdrawn: CancellationToken, result: oneshot::Sender<ElicitResult> },
}

/// A request that waits for its answer. It hears of what concerns it until it is dropped.
pub(crate) struct InFlight<'a> {
    handler: &'a Handler,
    sender: mpsc::Sender<Signal>,
    pub(crate) signals: mpsc::Receiver<Signal>,
}

impl InFlight<'_> {
    pub(crate) fn identify(&self, sent: &RequestHandle<RoleClient>) {
        self.change(|entry| entry.ids = Some((sent.id.clone(), sent.progress_token.clone())));
    }

    pub(crate) fn set_asking(&self, is_asking: bool) {
        self.change(|entry| entry.is_asking = is_asking);
    }

    fn change(&self, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.handler.in_flight.lock().iter_mut().find(|it| it.signals.same_channel(&self.sender)) {
            change(entry);
        }
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.handler.in_flight.lock().retain(|entry| !entry.signals.same_channel(&self.sender));
    }
}

impl Handler {
    /// Before the request is sent, since the server may ask something at once.
    pub(crate) fn register(&self) -> InFlight<'_> {
        let (sender, signals) = mpsc::channel(MAX_QUEUED_SIGNALS);
        self.in_flight.lock().push(Entry { ids: None, is_asking: false, signals: sender.clone() });
        InFlight { handler: self, sender, signals }
    }

    async fn elicit(&self, params: Value, context: RequestContext<RoleClient>) -> ElicitResult {
        let origin = match context.extensions.get() {
            Some(InboundStreamOrigin::OutboundRequest(id)) => Some(id.clone()),
            _ => None,
        };
        let answered = async {
            let asker = tokio::time::timeout(ATTRIBUTION_WAIT, self.asker(origin)).await.ok()??;
            let (result, answered) = oneshot::channel();
            asker.send(Signal::Elicitation { params, withdrawn: context.ct.clone(), result }).await.ok()?;
            answered.await.ok()
        };
        answered.await.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel))
    }

    /// Only streamable HTTP says which request a question belongs to. Sessions share a server, and one must not get
    /// another's question. The request that asked cannot end without the answer, so it is the last of those in flight.
    async fn asker(&self, origin: Option<RequestId>) -> Option<mpsc::Sender<Signal>> {
        let mut candidates: Vec<_> = {
            let in_flight = self.in_flight.lock();
            let fits = |entry: &&Entry| origin.as_ref().zip(entry.ids.as_ref()).is_none_or(|(id, ids)| *id == ids.0);
            let are_all_asking = in_flight.iter().filter(fits).all(|entry| entry.is_asking);
            let likely = in_flight.iter().filter(fits).filter(|entry| are_all_asking || !entry.is_asking);
            likely.map(|entry| entry.signals.clone()).collect()
        };
        while candidates.len() > 1 {
            let ended = select_all(candidates.iter().map(|it| Box::pin(it.closed()))).await.1;
            candidates.swap_remove(ended);
        }
        candidates.pop()
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let (mut capabilities, mut elicitation) = (ClientCapabilities::default(), ElicitationCapability::default());
        (elicitation.form, elicitation.url) = (Some(Default::default()), Some(Default::default()));
        capabilities.elicitation = Some(elicitation);
        ClientConfig::new(capabilities, Implementation::new("sprag", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }

    async fn on_progress(&self, progress: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        let is_meant = |entry: &&Entry| entry.ids.as_ref().is_some_and(|(_, token)| *token == progress.progress_token);
        if let Some(entry) = self.in_flight.lock().iter().find(is_meant) {
            let _ = entry.signals.try_send(Signal::Progress);
        }
    }

    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(self.elicit(json!(params), context).await)
    }

    /// The library does not recognise a form that strays from the specification, as Python's optional fields do.
    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<CustomResult, ErrorData> {
        if request.method == sprag_core::RPC_REFUSED_METHOD
            && let Ok(error) = serde_json::from_value(json!(request.params))
        {
            return Err(error);
        }
        if request.method != crate::elicitation::METHOD {
            return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None));
        }
        Ok(CustomResult(json!(self.elicit(request.params.unwrap_or_default(), context).await)))
    }
}
