//! What masking means for a call's arguments: they may name a `.env` file, or hold the marker in place of a value.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sprag_config::{Environment, Secrets, is_dotenv};
use sprag_core::{Call, MASK, ToolKind};
use sprag_process::shortage;
use sprag_tools::Tools;

use crate::Error;
use crate::log::SessionLog;

/// Only this much of a file is searched for a secret that a call could overwrite.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;
const MAX_PATH_BYTES: usize = 1024;

pub(crate) struct CallSecrets<'a> {
    pub(crate) log: &'a SessionLog,
    pub(crate) tools: &'a Tools,
    pub(crate) env: &'a Environment,
}

impl CallSecrets<'_> {
    /// The search for `.env` files has limits, so those that a call names are added wherever they lie.
    pub(crate) fn watch_named_files(&self, call: &Call) {
        if call.arguments.contains("env") {
            let files = self.named_paths(call).into_iter().filter(|path| is_dotenv(path) && path.is_file());
            files.for_each(|file| Secrets::watch(self.tools.workspace.root(), file));
        }
    }

    /// Why the call must not run, if it could write the marker that the model saw in place of a real value.
    pub(crate) async fn loss_of_secret(&self, call: &Call) -> Result<Option<String>, Error> {
        let kind = sprag_tools::kind_of(&call.tool);
        let is_harmless = matches!(kind, Some(ToolKind::Read | ToolKind::Internal | ToolKind::Delegate));
        if is_harmless || !call.arguments.contains(MASK) {
            return Ok(None);
        }
        let (mask, root) = (self.tools.mask(), self.tools.workspace.root());
        let seen: Vec<_> = self.log.lock().await?.seen().keys().map(|path| root.join(path)).collect();
        // In code, `process.env` is named like such a file, so one that does not exist counts only with its dot.
        let is_new_dotenv = |path: &Path| {
            is_dotenv(path) && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        let is_overwritten = |path: &PathBuf| is_new_dotenv(path) || mask.finds_in(text_of_file(path).as_bytes());
        let is_copied = |path: &PathBuf| {
            let text = text_of_file(path);
            let masked = text.lines().filter(|line| mask.finds_in(line.as_bytes())).map(|it| mask.masked(it.trim()));
            let mut quoted = masked.filter(|line| line != MASK).map(|line| Value::from(line).to_string());
            quoted.any(|line| call.arguments.contains(&line[1..line.len() - 1]))
        };
        let find =
            || self.named_paths(call).into_iter().find(is_overwritten).or_else(|| seen.into_iter().find(is_copied));
        let Some(path) = shortage::check(find).ok().filter(|_| mask.is_complete()) else {
            return Ok(Some("Not run: Sprag is short of open files. Try again.".into()));
        };
        Ok(path.map(|path| {
            format!(
                "Not run: {MASK} is only what you are shown in place of a secret in {}, and a file needs the real \
                 value. Edit around the secret and leave it out of the old and the new text, or use a command such as \
                 cp or sed that keeps it.",
                path.display()
            )
        }))
    }

    /// Whatever in the arguments could be a path. They are read alike for every tool, a host's and a server's too.
    fn named_paths(&self, call: &Call) -> Vec<PathBuf> {
        let Ok(Value::Object(arguments)) = serde_json::from_str(&call.arguments) else { return Vec::new() };
        let text_of = |name: &str| arguments.get(name).and_then(Value::as_str);
        let folder = self.tools.workspace.absolute(text_of("workdir").unwrap_or_default());
        let file = ["filePath", "file_path", "path"].into_iter().find_map(text_of);
        let (mut folders, mut words) = (vec![folder.clone()], Vec::from_iter(file));
        // The contents of a file that is written name no file that is.
        for text in arguments.values().filter_map(Value::as_str).filter(|_| file.is_none()) {
            let headers = text.lines().filter_map(|line| Some(line.strip_prefix("*** ")?.split_once(": ")?.1));
            words.extend(headers);
            if !text.starts_with("*** Begin Patch") {
                words.extend(text.split(['"', '\'']));
                words.extend(text.split(|c: char| c.is_whitespace() || "\"'`<>|&;()=,".contains(c)));
            }
        }
        words.retain(|word| (1..=MAX_PATH_BYTES).contains(&word.len()));
        let home = self.env.home();
        let resolve =
            |folder: &Path, word: &str| match word.strip_prefix("~/").or(word.strip_prefix("$HOME/")).zip(home) {
                Some((rest, home)) => home.join(rest),
                None => folder.join(word),
            };
        folders.extend(words.windows(2).filter(|pair| pair[0] == "cd").take(8).map(|pair| resolve(&folder, pair[1])));
        folders.iter().flat_map(|folder| words.iter().map(|word| resolve(folder, word))).collect()
    }
}

/// Empty for anything but a file that can be read.
fn text_of_file(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        shortage::ok(std::fs::File::open(path).and_then(|file| file.take(MAX_SEARCHED_BYTES).read_to_end(&mut bytes)));
    }
    sprag_core::decode_text(&bytes).into_owned()
}
