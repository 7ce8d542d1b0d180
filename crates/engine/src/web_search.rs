//! Carries out a call of `websearch`, as a request of its own to the turn's model.

use std::time::Duration;

use sprag_core::{Call, CallStatus, Channel, Event, Outcome, Prompt};
use sprag_tools::WebSearch;
use tokio_util::sync::CancellationToken;

use crate::model_call::within;
use crate::turn_config::TurnConfig;
use crate::turn_log::TurnLog;
use crate::{Engine, Error};

const INSTRUCTION: &str = "Search the web for what the user asks, and report what the pages say, in at most 400 words. \
                           Keep names, versions, dates and code exact. Add nothing from memory.";
const TIMEOUT: Duration = Duration::from_mins(3);
/// Far more than the instruction asks for, with twenty sources.
const MAX_RESULT_BYTES: usize = 50 * 1024;

pub(crate) async fn run(
    engine: &Engine,
    log: TurnLog<'_>,
    config: &TurnConfig,
    call: &Call,
    cancel: &CancellationToken,
) -> Result<Outcome, Error> {
    let failed = |why: &str| Outcome::new(CallStatus::Failed, format!("The search failed: {why}"));
    let query = match WebSearch::of(call) {
        Ok(search) => search.query,
        Err(error) => return Ok(error.into()),
    };
    // The turn's own model may be tuned to think at length, which a search does not need.
    let Some(model) = config.catalog.resolve(&config.model.id).ok().and_then(|model| model.with_web_search()) else {
        return Ok(failed("this model's provider offers none."));
    };
    if cancel.is_cancelled() {
        return Ok(Outcome::not_run());
    }
    let (prompt, mut charges) = (Prompt::single(INSTRUCTION, &query), Vec::new());
    let asked = within(Some(TIMEOUT), engine.ask_model(&model, &prompt, &mut charges));
    let reply = cancel.run_until_cancelled(asked).await.map(Result::flatten);
    let charged = charges.iter().map(|it| Event::Charged { message: log.message.id.clone(), charge: it.clone() });
    log.record(|_| Ok(charged.clone().collect())).await?;
    Ok(match reply {
        Some(Ok(reply)) => {
            let text = reply.written(Channel::Text);
            Outcome::new(CallStatus::Completed, &text[..text.floor_char_boundary(MAX_RESULT_BYTES)])
        }
        Some(Err(failure)) => failed(&failure.message),
        None => Outcome::new(CallStatus::Cancelled, "The search was stopped."),
    })
}
