//! The providers that a newcomer chooses from.

use sprag_engine::{Catalog, Environment, Settings};

use super::dialogue::{ask, numbered};
use super::server::Address;
use crate::plan;
use crate::terminal::{self, BOLD, DIM, PLAIN, YELLOW};

#[derive(Clone, Copy)]
pub(super) struct ProviderChoice {
    /// Empty for a server that is named after its address.
    pub(super) id: &'static str,
    pub(super) name: &'static str,
    pub(super) hosting: Hosting,
}

#[derive(Clone, Copy)]
pub(super) enum Hosting {
    /// With the page that makes keys.
    Hosted { keys: &'static str },
    /// A ChatGPT plan, which has a log-in in place of a key.
    Plan,
    /// With the address that it usually has.
    Local { default: &'static str },
}

const CHOICES: [ProviderChoice; 11] = [
    hosted("anthropic", "Anthropic", "https://console.anthropic.com/settings/keys"),
    hosted("openai", "OpenAI", "https://platform.openai.com/api-keys"),
    hosted("google", "Google Gemini", "https://aistudio.google.com/apikey"),
    hosted("openrouter", "OpenRouter", "https://openrouter.ai/keys"),
    hosted("deepseek", "DeepSeek", "https://platform.deepseek.com/api_keys"),
    hosted("groq", "Groq", "https://console.groq.com/keys"),
    hosted("mistral", "Mistral", "https://console.mistral.ai/api-keys"),
    ProviderChoice { id: plan::PROVIDER, name: "ChatGPT", hosting: Hosting::Plan },
    local("ollama", "Ollama", "http://127.0.0.1:11434/v1"),
    local("llama.cpp", "llama.cpp", "http://127.0.0.1:8080/v1"),
    local("vllm", "vLLM", "http://127.0.0.1:8000/v1"),
];
const OTHER: ProviderChoice = local("", "Other", "");

const fn hosted(id: &'static str, name: &'static str, keys: &'static str) -> ProviderChoice {
    ProviderChoice { id, name, hosting: Hosting::Hosted { keys } }
}

const fn local(id: &'static str, name: &'static str, default: &'static str) -> ProviderChoice {
    ProviderChoice { id, name, hosting: Hosting::Local { default } }
}

/// With the address, if that is what the user answered.
pub(super) async fn choose(
    settings: &Settings,
    env: &Environment,
) -> anyhow::Result<(ProviderChoice, Option<Address>)> {
    let enabled = Catalog::new(settings, env).all_providers();
    let choices = CHOICES.into_iter().filter(|choice| enabled.iter().any(|provider| provider.id == choice.id));
    let choices: Vec<_> = choices.chain([OTHER]).collect();
    show(&choices);
    let named = settings.model.as_ref().and_then(|model| choices.iter().find(|choice| choice.id == model.provider));
    loop {
        let answer = ask("Provider, by number, name or URL", named.map_or("", |choice| choice.id)).await?;
        if let Some(choice) = numbered(&choices, &answer).or_else(|| choices.iter().find(|it| it.has_name(&answer))) {
            return Ok((*choice, None));
        }
        // The answer is not repeated, in case it was a key.
        match answer.contains([':', '/']).then(|| answer.parse()) {
            Some(Ok(address)) => return Ok((OTHER, Some(address))),
            Some(Err(problem)) => terminal::note(YELLOW, problem),
            None => terminal::note(YELLOW, &format!("Type a number from 1 to {}, or Ctrl-C to leave.", choices.len())),
        }
    }
}

fn show(choices: &[ProviderChoice]) {
    terminal::note(BOLD, "\nWhich provider should Sprag use?\n");
    for (number, choice) in (1..).zip(choices) {
        terminal::put(PLAIN, &format!("{number:>4}  {:<15}", choice.name));
        match choice.hosting {
            Hosting::Hosted { keys } => terminal::note(DIM, &format!("keys at {keys}")),
            Hosting::Plan => terminal::note(DIM, "continue with ChatGPT, on a Plus or Pro plan"),
            Hosting::Local { default: "" } => terminal::note(DIM, "any OpenAI-compatible server"),
            Hosting::Local { .. } => terminal::note(DIM, "your own server"),
        }
    }
    terminal::note(
        DIM,
        "\nFor a cloud, `sprag models amazon-bedrock` (or google-vertex, or azure) lists what --model takes.\n",
    );
}

impl ProviderChoice {
    fn has_name(&self, answer: &str) -> bool {
        self.name.split(' ').chain([self.name]).any(|name| name.eq_ignore_ascii_case(answer))
    }
}
