//! `sprag acp`

use sprag_engine::Engine;

use crate::exit::Exit;
use crate::output;
use crate::signals::{Stop, StopSignals};

pub(crate) async fn run(engine: &Engine) -> anyhow::Result<Exit> {
    let mut stops = StopSignals::listen()?;
    output::queue()?;
    let stop = async {
        if stops.next().await == Stop::Terminate {
            engine.interrupt().await;
        }
    };
    sprag_acp::serve(engine, tokio::io::stdin(), output::stdout(), stop).await?;
    Ok(Exit::Done)
}
