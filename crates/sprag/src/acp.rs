//! `sprag acp`

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use sprag_engine::Engine;

use crate::exit::Exit;
use crate::output;
use crate::signals::{Stop, StopSignals};

pub(crate) async fn run(engine: &Engine) -> anyhow::Result<Exit> {
    let mut stops = StopSignals::listen()?;
    output::queue()?;
    let is_handled = AtomicBool::new(false);
    let mut stop = pin!(async {
        if stops.next().await == Stop::Terminate {
            engine.interrupt().await;
        }
        is_handled.store(true, Ordering::Relaxed);
    });
    let served = sprag_acp::serve(engine, tokio::io::stdin(), output::stdout(), &mut stop).await;
    // A dying editor may close the input in the middle of the interruption, which still has commands to end.
    if engine.is_stopping() && !is_handled.load(Ordering::Relaxed) {
        stop.await;
    }
    served?;
    Ok(Exit::Done)
}
