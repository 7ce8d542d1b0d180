//! What `next_step` is told about a turn's model, and the arithmetic of its context window.

use std::time::Duration;

use crate::{
    Author, Cause, Channel, CompactionPlan, Ending, Failure, Millis, ModelId, Next, Session, Trigger, Turn, text_tokens,
};

const MAX_RESERVED_TOKENS: u64 = 32_000;
/// After this many summaries with no reply between them, a provider's refusal of the request stands.
const MAX_SUMMARIES_IN_A_ROW: usize = 3;

/// What the settings say about a turn's model. The default is a model with no known limit and no fallback.
#[derive(Clone, Debug, Default)]
pub struct ModelFacts {
    pub window_tokens: Option<u64>,
    /// The longest prompt, if that has a limit of its own.
    pub input_tokens: Option<u64>,
    /// The server drops the start of a longer prompt, and reports no error.
    pub cut_at_tokens: Option<u64>,
    /// The longest reply.
    pub output_tokens: Option<u64>,
    /// How much of the window to keep free for a reply, if the user has chosen.
    pub reserved_tokens: Option<u64>,
    /// Whether the history may be compacted without a message that asks for it.
    pub auto_compacts: bool,
    /// Its price is unknown, and its provider does not state what a reply cost.
    pub is_unpriced: bool,
    /// The usable models that may take over, in order.
    pub fallbacks: Vec<ModelId>,
    /// How long an outage is waited out, if the user has chosen.
    pub max_wait: Option<Duration>,
}

impl Failure {
    pub fn too_large(why: &str) -> Self {
        let advice = "Send less at a time, offer fewer tools or instructions, or choose a model with a larger window";
        Self::new(
            Cause::ContextOverflow,
            format!("the request does not fit the model's context window: {why}. {advice}"),
        )
    }
}

impl ModelFacts {
    /// A lower limit on the reply, if the usual one does not fit beside the prompt. Some servers refuse such a request.
    pub fn reply_limit(&self, prompt_tokens: u64) -> Option<u64> {
        let window = self.window_tokens?;
        // Half, because the prompt's size is a guess.
        let left = (window.saturating_sub(prompt_tokens) / 2).max(self.reserve(window));
        (left < self.output_tokens?).then_some(left)
    }

    /// The tokens left for a summary that is asked for at the end of the usual prompt. `None` if it should be written
    /// from a transcript instead, which is shorter but shares nothing with the provider's cache.
    pub fn room_after_cached_prompt(&self, session: &Session, turn: &Turn, now: Millis) -> Option<u64> {
        let (limits, tokens) = (turn.message.limits, session.tokens(turn.model()));
        // These limits count what is cached too.
        let is_limited = limits.max_tokens.is_some() || limits.max_context_bytes.is_some();
        // A structured answer's requests force a call, and without that they miss the cache.
        if is_limited || turn.message.options.format.is_some() || !session.is_cached(turn.model(), now) {
            return None;
        }
        let fits = self.max_prompt_tokens().is_none_or(|most| tokens <= most - most / 16);
        // Not all that is left, because the prompt's size is partly a guess.
        fits.then(|| self.window_tokens.map_or(u64::MAX, |window| (window - tokens) / 4 * 3))
    }

    fn reserve(&self, window: u64) -> u64 {
        let usual = self.output_tokens.unwrap_or(u64::MAX).min(MAX_RESERVED_TOKENS).clamp(window / 10, window / 4);
        self.reserved_tokens.map_or(usual, |reserved| reserved.min(window / 2))
    }

    fn max_prompt_tokens(&self) -> Option<u64> {
        self.window_tokens.into_iter().chain(self.input_tokens).min()
    }

    /// A longer prompt is compacted. The reply needs no room within a limit on input, but the count's error does.
    fn compaction_threshold(&self) -> Option<u64> {
        let in_window = self.window_tokens.map(|window| window - self.reserve(window));
        in_window.into_iter().chain(self.input_tokens.map(|input| input - input / 10)).min()
    }

    /// A count of tokens is a guess that errs on the high side, so a request a little over the window is worth sending.
    pub(crate) fn may_fit(&self, tokens: u64) -> bool {
        self.max_prompt_tokens().is_none_or(|window| tokens / 4 * 3 <= window)
    }

    /// A server that refuses a long prompt corrects a wrong guess. One that cuts it does not, so it gets no such prompt.
    fn may_be_cut(&self, session: &Session, turn: &Turn) -> bool {
        self.cut_at_tokens.is_some_and(|most| session.tight_tokens(turn.model()) > most)
    }

    /// The next request if it fits the window, or else a compaction that makes room for it, or else a failure.
    pub(crate) fn fit(&self, session: &Session, turn: &Turn) -> Next {
        let Some(window) = self.max_prompt_tokens() else { return Next::CallModel { reply_limit: None } };
        let tokens = session.tokens(turn.model());
        let fits = Next::CallModel { reply_limit: self.reply_limit(tokens) };
        if Some(tokens) <= self.compaction_threshold() {
            return fits;
        }
        let may_be_cut = self.may_be_cut(session, turn);
        let too_large = |why: &str| {
            let why = format!("it is about {tokens} tokens of {window}, and {why}");
            Next::FinishTurn(Ending::Failed(Failure::too_large(&why)))
        };
        if !self.auto_compacts {
            return if may_be_cut { too_large("the server would drop its start") } else { fits };
        }
        let may_send = self.may_fit(tokens) && !may_be_cut;
        let helps = |plan: &CompactionPlan| {
            plan.dropped_tokens > window / 10
                && self.may_fit(tokens.saturating_sub(plan.dropped_tokens))
                && !(may_send && is_too_soon(session, plan))
        };
        if turn.summaries_since_reply() == 0
            && let Some(plan) = session.plan_compaction(window, Trigger::NearLimit).filter(helps)
        {
            Next::Compact(plan)
        } else if may_send {
            fits
        } else {
            too_large("compacting frees too little")
        }
    }

    /// The provider has refused the request, so the real window is smaller than it, whatever the settings say.
    pub(crate) fn plan_after_overflow(&self, session: &Session, turn: &Turn) -> Option<CompactionPlan> {
        let window = (session.prompt().guess_tokens() / 4 * 3).min(self.max_prompt_tokens().unwrap_or(u64::MAX));
        let may_help = self.auto_compacts && turn.summaries_since_reply() < MAX_SUMMARIES_IN_A_ROW;
        may_help.then(|| session.plan_compaction(window, Trigger::Overflow))?
    }

    pub(crate) fn plan_on_request(&self, session: &Session) -> Option<CompactionPlan> {
        let large_enough = || session.prompt().guess_tokens().max(MAX_RESERVED_TOKENS) * 2;
        session.plan_compaction(self.max_prompt_tokens().unwrap_or_else(large_enough), Trigger::Requested)
    }
}

/// After a summary that freed nothing, another is paid for only once one of that length would halve what it replaces.
fn is_too_soon(session: &Session, plan: &CompactionPlan) -> bool {
    let latest = session.turns_in_effect().flat_map(|turn| &turn.steps).rfind(|step| step.author == Author::Summary);
    let discarded = latest.filter(|step| step.compaction.is_none()).map(|step| step.written(Channel::Text));
    discarded.is_some_and(|it| !it.is_empty() && text_tokens(&plan.with_summary(&it).note) * 2 > plan.dropped_tokens)
}
