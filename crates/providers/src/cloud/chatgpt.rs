//! OpenAI's models, paid for by a ChatGPT plan.

use std::sync::OnceLock;

use sprag_credentials::Source;
use sprag_credentials::chatgpt::{self, PlanModel};

use super::{Auth, Cloud, Hosted, Interest, Route, Setup, with_path};
use crate::endpoint::Advice;
use crate::known_models::OPENAI;
use crate::quirks::Quirks;

/// A plan's request is refused if it has one of these. An agent keeps its options when it moves here, so they are dropped.
pub(crate) const REFUSED_OPTIONS: [&str; 14] = [
    "background",
    "conversation",
    "max_tool_calls",
    "metadata",
    "moderation",
    "multi_agent",
    "prompt",
    "prompt_cache_retention",
    "safety_identifier",
    "temperature",
    "top_logprobs",
    "top_p",
    "truncation",
    "user",
];
/// The smallest window that a plan is known to give, for a model that its list does not describe.
const CONTEXT_TOKENS: u64 = 272_000;

pub(super) struct ChatGpt {
    setup: Setup,
    offered: OnceLock<Vec<PlanModel>>,
}

impl ChatGpt {
    pub(super) fn new(setup: Setup) -> Self {
        Self { setup, offered: OnceLock::new() }
    }

    fn offered(&self) -> &[PlanModel] {
        self.offered.get_or_init(|| chatgpt::models(&self.setup.env))
    }
}

impl Cloud for ChatGpt {
    fn interest(&self) -> Interest {
        // `openai` uses the log-in only when it is named, so that its models are not listed twice.
        if self.setup.id != "openai" && self.source().is_some() { Interest::Mentioned } else { Interest::None }
    }

    fn models(&self) -> Vec<&str> {
        match self.offered() {
            [] => OPENAI.iter().map(|known| known.id).collect(),
            offered => offered.iter().map(|model| &*model.slug).collect(),
        }
    }

    fn hosted(&self, name: &str, _: &str) -> Hosted {
        let stated = self.offered().iter().find(|model| model.slug == name).and_then(|model| model.context_window);
        Hosted {
            wire_name: name.into(),
            quirks: Quirks { is_on_plan: true, ..Quirks::RESPONSES },
            price_factor: 0.0,
            context_tokens: Some(stated.filter(|tokens| *tokens > 0).unwrap_or(CONTEXT_TOKENS)),
        }
    }

    fn route(&self, _: &Hosted, _: bool, _: bool) -> Result<Route, String> {
        let source = self.source().ok_or("The provider chatgpt needs a log-in. Run `sprag auth login chatgpt`.")?;
        let base = self.setup.parse_url(self.setup.base_url().unwrap_or(chatgpt::API))?;
        let advice = Advice {
            not_found: Some("`sprag models chatgpt` lists the plan's models.".into()),
            quota: Some(format!("The plan's limits are at {}. Wait, or choose another model.", chatgpt::USAGE_PAGE)),
        };
        Ok(Route { url: with_path(base, |base| format!("{base}/responses")), auth: Auth::Source(source), advice })
    }

    fn source(&self) -> Option<Source> {
        chatgpt::is_logged_in(&self.setup.env).then_some(Source::ChatGpt)
    }
}
