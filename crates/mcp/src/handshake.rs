//! Finds out which revision and which transport a server speaks.

use std::time::Duration;

use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, RoleClient, RunningService, serve_client_with_lifecycle};
use rmcp::transport::Transport;
use tokio::time::timeout;

use crate::error::StartError;
use crate::handler::Handler;
use crate::transport::endpoint::Endpoint;
use crate::transport::sse::SseTransport;
use crate::transport::stdio::{Lent, Pipes};
use crate::transport::streamable;

/// For a request that the server may never answer, because it belongs to another revision.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) type Service = RunningService<RoleClient, Handler>;

async fn initialize(handler: &Handler, transport: impl Transport<RoleClient> + 'static) -> Result<Service, StartError> {
    Ok(Box::pin(serve_client_with_lifecycle(handler.clone(), transport, ClientLifecycleMode::Initialize)).await?)
}

async fn discover(handler: &Handler, transport: impl Transport<RoleClient> + 'static) -> Result<Service, StartError> {
    let lifecycle = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    Ok(Box::pin(serve_client_with_lifecycle(handler.clone(), transport, lifecycle)).await?)
}

/// `initialize` comes first, because an older program may ignore any other request, or crash on it.
pub(crate) async fn local(handler: &Handler, pipes: Pipes) -> Result<Service, StartError> {
    let (lent, mut returned) = Lent::new(pipes);
    match (initialize(handler, lent).await, returned.try_recv()) {
        (Err(refusal @ StartError::Refused(_)), Ok(pipes)) => {
            // If it stays silent now, the refusal says more than a timeout would.
            let discovered = timeout(PROBE_TIMEOUT, discover(handler, Lent::new(pipes).0)).await;
            discovered.ok().and_then(Result::ok).ok_or(refusal)
        }
        (outcome, _) => outcome,
    }
}

/// Over HTTP the specification has the newest revision go first, and the older transport last.
pub(crate) async fn remote(handler: &Handler, endpoint: &Endpoint) -> Result<Service, StartError> {
    let transport = || streamable::transport(endpoint);
    let probed = timeout(PROBE_TIMEOUT, discover(handler, transport())).await.ok();
    if let Some(Ok(service)) = probed {
        return Ok(service);
    }
    let failure = match initialize(handler, transport()).await {
        outcome @ (Ok(_) | Err(StartError::Denied(_))) => return outcome,
        Err(failure) => failure,
    };
    let discovered = match probed {
        Some(probed) => probed,
        // It was only slow to wake up.
        None => discover(handler, transport()).await,
    };
    match (discovered, &failure) {
        (outcome @ (Ok(_) | Err(StartError::Denied(_))), _) => outcome,
        (_, StartError::Refused(_)) => Err(failure),
        _ => match timeout(PROBE_TIMEOUT, SseTransport::connect(endpoint)).await.unwrap_or(Ok(None))? {
            Some(transport) => initialize(handler, transport).await,
            None => Err(failure),
        },
    }
}
