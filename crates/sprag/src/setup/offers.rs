//! The providers that a newcomer chooses from.

use sprag_engine::{Catalog, Environment, Settings};

use super::dialogue::{ask, numbered};
use super::server::Address;
use crate::terminal::{self, BOLD, DIM, PLAIN, YELLOW};

#[derive(Clone, Copy)]
pub(super) struct Offer {
    /// Empty for a server that is named after its address.
    pub(super) id: &'static str,
    pub(super) name: &'static str,
    pub(super) reach: Reach,
}

#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// With the page that makes keys.
    Hosted { keys: &'static str },
    /// With the address that it usually has.
    Local { usual: &'static str },
}

const OFFERS: [Offer; 10] = [
    hosted("anthropic", "Anthropic", "https://console.anthropic.com/settings/keys"),
    hosted("openai", "OpenAI", "https://platform.openai.com/api-keys"),
    hosted("google", "Google Gemini", "https://aistudio.google.com/apikey"),
    hosted("openrouter", "OpenRouter", "https://openrouter.ai/keys"),
    hosted("deepseek", "DeepSeek", "https://platform.deepseek.com/api_keys"),
    hosted("groq", "Groq", "https://console.groq.com/keys"),
    hosted("mistral", "Mistral", "https://console.mistral.ai/api-keys"),
    local("ollama", "Ollama", "http://127.0.0.1:11434/v1"),
    local("llama.cpp", "llama.cpp", "http://127.0.0.1:8080/v1"),
    local("vllm", "vLLM", "http://127.0.0.1:8000/v1"),
];
const OTHER: Offer = local("", "Other", "");

const fn hosted(id: &'static str, name: &'static str, keys: &'static str) -> Offer {
    Offer { id, name, reach: Reach::Hosted { keys } }
}

const fn local(id: &'static str, name: &'static str, usual: &'static str) -> Offer {
    Offer { id, name, reach: Reach::Local { usual } }
}

/// With the address, if that is what the user answered.
pub(super) async fn choose(settings: &Settings, env: &Environment) -> anyhow::Result<(Offer, Option<Address>)> {
    let enabled = Catalog::new(settings, env).all_providers();
    let offers = OFFERS.into_iter().filter(|offer| enabled.iter().any(|provider| provider.id == offer.id));
    let offers: Vec<_> = offers.chain([OTHER]).collect();
    show(&offers);
    let named = settings.model.as_ref().and_then(|model| offers.iter().find(|offer| offer.id == model.provider));
    loop {
        let answer = ask("Provider, by number, name or URL", named.map_or("", |offer| offer.id)).await?;
        if let Some(offer) = numbered(&offers, &answer).or_else(|| offers.iter().find(|it| it.is_called(&answer))) {
            return Ok((*offer, None));
        }
        // The answer is not repeated, in case it was a key.
        match answer.contains([':', '/']).then(|| answer.parse()) {
            Some(Ok(address)) => return Ok((OTHER, Some(address))),
            Some(Err(problem)) => terminal::note(YELLOW, problem),
            None => terminal::note(YELLOW, &format!("Type a number from 1 to {}, or Ctrl-C to leave.", offers.len())),
        }
    }
}

fn show(offers: &[Offer]) {
    terminal::note(BOLD, "\nWhich provider should Sprag use?\n");
    for (number, offer) in (1..).zip(offers) {
        terminal::put(PLAIN, &format!("{number:>4}  {:<15}", offer.name));
        match offer.reach {
            Reach::Hosted { keys } => terminal::note(DIM, &format!("keys at {keys}")),
            Reach::Local { usual: "" } => terminal::note(DIM, "any OpenAI-compatible server"),
            Reach::Local { .. } => terminal::note(DIM, "your own server"),
        }
    }
    terminal::note(PLAIN, "");
}

impl Offer {
    fn is_called(&self, answer: &str) -> bool {
        self.name.split(' ').chain([self.name]).any(|name| name.eq_ignore_ascii_case(answer))
    }
}
