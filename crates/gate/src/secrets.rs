//! The secrets that a run knows of, and which of them the programs that it starts are given.

use std::path::{Path, PathBuf};

use sprag_config::GateSettings;
use sprag_core::Mask;
use sprag_driver::Agent;
use sprag_engine::{Catalog, Environment, Settings, secrets_in};

use crate::transition::StepResult;
use crate::{FindingDetails, Gate};

/// The `.env` files of further work trees are not read.
const MAX_WORK_TREES: usize = 16;
/// How the variables start with which `gh` and `glab` sign in.
const FORGE_PREFIXES: [&str; 4] = ["GH_", "GITHUB_", "GITLAB_", "GLAB_"];
/// The same for agents, besides the keys of the providers that Sprag knows.
const AGENT_PREFIXES: [&str; 13] = [
    "ANTHROPIC_",
    "AZURE_OPENAI_",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_",
    "CODEX_",
    "COPILOT_",
    "CURSOR_",
    "GEMINI_",
    "GROK_",
    "OPENAI_",
    "OPENCODE_",
    "SPRAG_CONFIG_",
    "XAI_",
];

impl Gate {
    /// The secrets in the environment, in the settings and in the `.env` files of the user's work trees.
    pub(crate) async fn mask(&self) -> Mask {
        let user_git_dir = self.user_git_dir().await.unwrap_or_else(|_| self.repository());
        let user = self.git.clone().with_env("GIT_DIR", &user_git_dir);
        let listing = user.lines(&["worktree", "list", "--porcelain"]).await.unwrap_or_default();
        let mut trees: Vec<PathBuf> =
            listing.iter().filter_map(|it| it.strip_prefix("worktree ")).map(Into::into).collect();
        if trees.is_empty() {
            trees.push(user_git_dir);
        }
        let secrets = secrets_in(&trees[0], &self.env);
        trees.iter().take(MAX_WORK_TREES).fold(Mask::default(), |mask, tree| mask.with(&secrets.mask(tree)))
    }
}

/// For `gh` and `glab`, which have no use for a provider's key.
pub(crate) fn forge_env(trusted: &Path, env: &Environment) -> Environment {
    let usual = secrets_in(trusted, env).user_env();
    let sign_in = env.iter().filter(|(name, _)| FORGE_PREFIXES.iter().any(|it| name.starts_with(it)));
    usual.iter().map(|(name, value)| (&**name, &**value)).chain(sign_in).collect()
}

/// An outside agent hands its environment to its commands, so it gets what the model's commands get, and what it needs
/// to reach a model.
pub(crate) fn agent_env(trusted: &Path, env: &Environment, gate: &GateSettings, agents: &[Agent]) -> Environment {
    let keys = Settings::load(trusted, env).map(|it| Catalog::new(&it, env).secrets()).unwrap_or_default();
    let choices = || gate.agents.iter().chain(&gate.model).chain(gate.models.values());
    let uses = |word: &str| choices().any(|choice| choice.contains(word));
    let is_needed = |(name, value): &(&str, &str)| match *name {
        "SPRAG_SERVER_PASSWORD" | "OPENCODE_SERVER_PASSWORD" => {
            agents.iter().any(|it| matches!(it, Agent::Attached(_)))
        }
        "GH_TOKEN" | "GITHUB_TOKEN" if uses("copilot") => true,
        _ if name.starts_with("AWS_") && (uses("bedrock") || env.get("CLAUDE_CODE_USE_BEDROCK").is_some()) => true,
        _ => {
            AGENT_PREFIXES.iter().any(|it| name.starts_with(it)) || keys.iter().any(|key| key.expose() == value.trim())
        }
    };
    let usual = secrets_in(trusted, env).command_env(&[]);
    usual.iter().map(|(name, value)| (&**name, &**value)).chain(env.iter().filter(is_needed)).collect()
}

impl StepResult {
    /// Notes and findings go into the run's record, later prompts and the pull request.
    pub(crate) fn hide(&mut self, mask: &Mask) {
        let hide = |FindingDetails { description, file, output, .. }: &mut FindingDetails| {
            mask.hide_all(file.iter_mut().chain(output).chain([description]));
        };
        match self {
            Self::Passed(note) => mask.hide_all(note),
            Self::Skipped(text) | Self::Obstacle(text) | Self::NothingToPush(text) => mask.hide(text),
            Self::Reviewed { findings, summary, .. } => {
                findings.iter_mut().for_each(hide);
                mask.hide_all(summary);
            }
            Self::Failed(findings) => findings.iter_mut().for_each(hide),
            Self::Refused(finding) => hide(finding),
            Self::Unfinished | Self::OriginMoved => {}
        }
    }
}
