//! How a model is asked to reason, and the variants that follow from that.

use serde_json::{Map, Value, json};

/// Each level, with its budget of tokens for a model that takes one.
const LEVELS: [(&str, u64); 3] = [("low", 2048), ("medium", 8192), ("high", 24_576)];

/// How a server is told how hard to think.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// `reasoningEffort`
    Level,
    /// The same, but thinking is either off or `high`.
    HighOnly,
    /// OpenRouter's `reasoning`, which it translates for each vendor.
    Routed,
    ClaudeAdaptive,
    ClaudeBudget,
    GeminiLevel,
    GeminiBudget,
}

impl Effort {
    /// The options of each built-in variant, spelled as in the settings.
    pub(crate) fn variants(self) -> Map<String, Value> {
        let levels = LEVELS.into_iter().filter(|(level, _)| self != Self::HighOnly || *level == "high");
        let options = |level: &str, budget: u64| match self {
            Self::Level | Self::HighOnly => json!({ "reasoningEffort": level }),
            Self::Routed => json!({ "reasoning": { "effort": level } }),
            Self::ClaudeAdaptive => json!({ "thinking": adaptive_thinking(), "effort": level }),
            Self::ClaudeBudget => json!({ "thinking": { "type": "enabled", "budgetTokens": budget } }),
            Self::GeminiLevel => json!({ "thinkingConfig": { "thinkingLevel": level.to_uppercase() } }),
            Self::GeminiBudget => json!({ "thinkingConfig": { "thinkingBudget": budget } }),
        };
        levels.map(|(level, budget)| (level.into(), options(level, budget))).collect()
    }
}

/// Without a summary, long thinking looks like a stall.
pub(crate) fn adaptive_thinking() -> Value {
    json!({ "type": "adaptive", "display": "summarized" })
}
