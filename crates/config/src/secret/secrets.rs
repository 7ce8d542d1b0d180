//! Which variables a command gets, and which values are masked.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sprag_core::{Mask, Pattern};
use sprag_process::descriptors::retry_in_shortage;
use sprag_process::shortage;

use super::files::SecretFiles;
use super::scan::Scan;
use super::tool_files::{self, Syntax};
use super::{Secret, issued, names, values};
use crate::{Environment, file};

/// Whole settings, which may hold keys in any syntax.
const SETTINGS_VARIABLES: [&str; 2] = ["OPENCODE_CONFIG_CONTENT", "SPRAG_CONFIG_CONTENT"];
const MAX_TOKEN_FILE_BYTES: usize = 4096;

/// An environment, sorted by who may see each variable.
#[derive(Clone)]
pub struct Secrets(Arc<Classified>);

struct Classified {
    variables: Vec<Variable>,
    /// For the keys and credentials in the settings.
    patterns: Vec<Pattern>,
    in_variables: Scan,
    home: Option<PathBuf>,
    users_files: Vec<(PathBuf, Syntax)>,
    /// It lies in a cache that commands may write to, so the sandbox cannot hide it.
    hugging_face_token: Option<PathBuf>,
    tokens_dir: Option<PathBuf>,
    /// The settings could not be read, so their keys are not known.
    is_incomplete: bool,
}

struct Variable {
    name: String,
    value: String,
    access: Access,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Open,
    /// The model's commands get it when that has been permitted.
    Withheld,
    /// A provider's key or a server's credential, which no command gets.
    Own,
}

impl Secrets {
    /// `own` are Sprag's keys and credentials, `others` are only masked, and `listed` is the setting `sandbox.env`.
    pub fn new(env: &Environment, own: &[Secret], others: &[Secret], listed: &[String]) -> Self {
        Self(Arc::new(Self::classify(env, own, others, listed)))
    }

    /// For when a shortage kept the settings from being read. Its masks hide everything.
    pub fn incomplete(env: &Environment) -> Self {
        Self(Arc::new(Classified { is_incomplete: true, ..Self::classify(env, &[], &[], &[]) }))
    }

    fn classify(env: &Environment, own: &[Secret], others: &[Secret], listed: &[String]) -> Classified {
        let masked = |secret: &Secret| values::patterns("", secret.expose(), "");
        let mut patterns: Vec<_> = own.iter().flat_map(masked).collect();
        let own_mask: Mask = patterns.iter().cloned().collect();
        patterns.extend(others.iter().flat_map(masked));
        let (mut variables, mut in_variables) = (Vec::new(), Scan::default());
        for (name, value) in env.iter() {
            let (is_secret, embedded) = (values::is_secret(name, value), values::embedded(value));
            let is_own = name == "OPENCODE_AUTH_CONTENT"
                || own_mask.finds_in(value.as_bytes())
                || is_secret && own.iter().any(|secret| secret.expose() == value);
            // A setting of git's is judged by its key, such as `http.proxy`.
            let purpose = git_setting(name).and_then(|n| env.get(&format!("GIT_CONFIG_KEY_{n}"))).unwrap_or(name);
            let is_withheld = is_secret
                || SETTINGS_VARIABLES.contains(&name)
                || !embedded.is_empty() && !names::is_needed(purpose.rsplit('.').next().unwrap_or(purpose));
            let access = match (is_own, is_withheld) {
                _ if listed.iter().any(|listed| listed == name) => Access::Open,
                (true, _) => Access::Own,
                (_, true) => Access::Withheld,
                _ => Access::Open,
            };
            in_variables.patterns.extend(embedded);
            if is_secret {
                in_variables.patterns.extend(values::named(name, value));
            } else {
                in_variables.add_public(value);
            }
            variables.push(Variable { name: name.into(), value: value.into(), access });
        }
        let (home, users_files) = (env.home().map(Into::into), tool_files::of_user(env));
        Classified {
            variables,
            patterns,
            in_variables,
            home,
            users_files,
            hugging_face_token: hugging_face_token(env),
            tokens_dir: env.tokens_dir().ok(),
            is_incomplete: false,
        }
    }

    /// The environment of the model's commands. `passed` names withheld variables that it has been granted.
    pub fn command_env(&self, passed: &[String]) -> Vec<(String, String)> {
        self.env(|it| it.access == Access::Open || it.access == Access::Withheld && passed.contains(&it.name))
    }

    /// The environment of a command that the user types, and of the MCP servers.
    pub fn user_env(&self) -> Vec<(String, String)> {
        self.env(|it| it.access != Access::Own)
    }

    /// The names that the model may ask for.
    pub fn withheld(&self) -> Vec<&str> {
        self.0.variables.iter().filter(|it| it.access == Access::Withheld).map(|it| &*it.name).collect()
    }

    /// The secrets as they are now, with those in `.env` files and in other tools' settings.
    /// The mask is [incomplete](Mask::incomplete) if a shortage kept one of those files from being read.
    pub fn mask(&self, workspace: &Path) -> Mask {
        let mask = shortage::check(|| self.read_mask(workspace)).ok();
        mask.filter(|_| !self.0.is_incomplete).unwrap_or_else(Mask::incomplete)
    }

    /// The same, but it first waits up to a minute for a shortage to pass.
    pub async fn mask_after_shortage(&self, workspace: &Path) -> Mask {
        let mask = retry_in_shortage(|| shortage::check(|| self.read_mask(workspace))).await.ok();
        mask.filter(|_| !self.0.is_incomplete).unwrap_or_else(Mask::incomplete)
    }

    fn read_mask(&self, workspace: &Path) -> Mask {
        let token = self.0.hugging_face_token.as_ref().and_then(|it| file::read_start(it, MAX_TOKEN_FILE_BYTES).ok());
        let token = token.map(|(bytes, _)| values::patterns("", &file::clean(&sprag_core::decode_text(&bytes)), ""));
        let tokens = token.into_iter().flatten().chain(issued::patterns(self.0.tokens_dir.as_deref()));
        let Classified { patterns, in_variables, home, users_files, .. } = &*self.0;
        SecretFiles::with(workspace, |files| {
            users_files.iter().for_each(|(file, syntax)| files.add(file, *syntax));
            files.refresh(home.as_deref());
            let is_public = |text: &str| files.public.contains(text) || in_variables.public.iter().any(|it| it == text);
            let found = in_variables.patterns.iter().chain(&files.patterns).filter(|it| !is_public(it.text()));
            patterns.iter().chain(found).chain(&files.given).cloned().chain(tokens).collect()
        })
    }

    /// Adds a `.env` file to the workspace's, wherever it lies. It need not exist yet.
    pub fn watch(workspace: &Path, dotenv: PathBuf) {
        SecretFiles::with(workspace, |files| files.add(&dotenv, Syntax::Dotenv));
    }

    /// Adds to what this process masks in the workspace.
    pub fn add(workspace: &Path, mask: &Mask) {
        SecretFiles::with(workspace, |files| files.given.extend(mask.patterns().iter().cloned()));
    }

    fn env(&self, is_passed: impl Fn(&Variable) -> bool) -> Vec<(String, String)> {
        let left_out = self.0.variables.iter().filter(|it| !is_passed(it));
        let blanked: Vec<_> = left_out.filter_map(|it| git_setting(&it.name)).collect();
        let pair = |it: &Variable| match git_setting(&it.name) {
            // Git fails if one of the settings that `GIT_CONFIG_COUNT` counts is missing.
            Some(number) if blanked.contains(&number) => Some((it.name.clone(), "sprag.withheld".into())),
            _ => is_passed(it).then(|| (it.name.clone(), it.value.clone())),
        };
        self.0.variables.iter().filter_map(pair).collect()
    }
}

/// The number in `GIT_CONFIG_KEY_0` or `GIT_CONFIG_VALUE_0`.
fn git_setting(name: &str) -> Option<&str> {
    name.strip_prefix("GIT_CONFIG_KEY_").or_else(|| name.strip_prefix("GIT_CONFIG_VALUE_"))
}

fn hugging_face_token(env: &Environment) -> Option<PathBuf> {
    let path = |name| env.get(name).map(PathBuf::from);
    let cache = || path("XDG_CACHE_HOME").or_else(|| Some(env.home()?.join(".cache")));
    path("HF_TOKEN_PATH")
        .or_else(|| Some(path("HF_HOME").or_else(|| Some(cache()?.join("huggingface")))?.join("token")))
}
