//! Questions that are answered with a line.

use std::io;

use anyhow::Context;
use sprag_config::{MAX_KEY_BYTES, Secret};

use crate::key_prompt::read_key;
use crate::terminal::{self, BOLD, DIM, PLAIN, YELLOW};

/// The others can be typed by name.
const MAX_SHOWN_MODELS: usize = 20;

/// The user pressed Ctrl-C or Ctrl-D.
#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub(super) struct Cancelled;

/// An empty answer stands for `default`.
pub(super) async fn ask(question: &str, default: &str) -> anyhow::Result<String> {
    let hint = if default.is_empty() { String::new() } else { format!(" [{default}]") };
    terminal::put(BOLD, &format!("{question}{hint}: "));
    let line = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?.ok_or(Cancelled)?;
    let line = line.context("cannot read the answer")?;
    Ok(if line.trim().is_empty() { default } else { line.trim() }.into())
}

/// `None` for an empty line.
pub(super) async fn ask_key(provider: &str) -> anyhow::Result<Option<Secret>> {
    loop {
        let line = read_key(provider).await?.filter(|line| !line.is_empty()).ok_or(Cancelled)?;
        let key = line.trim();
        if key.len() <= MAX_KEY_BYTES && key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok((!key.is_empty()).then(|| Secret::new(key)));
        }
        terminal::note(YELLOW, "Paste the key alone, with no space or other words. An empty line goes back.");
    }
}

/// Any name is taken, since a list may lack some. `None` if there is nothing to offer and nothing is typed.
pub(super) async fn pick_model(models: &[String], default: Option<&str>) -> anyhow::Result<Option<String>> {
    let shown = &models[..models.len().min(MAX_SHOWN_MODELS)];
    terminal::note(PLAIN, "");
    (1..).zip(shown).for_each(|(number, name)| terminal::note(PLAIN, &format!("{number:>4}  {name}")));
    if models.len() > shown.len() {
        terminal::note(DIM, &format!("      and {} more", models.len() - shown.len()));
    }
    let question = if models.is_empty() { "Model, by name" } else { "Model, by number or name" };
    loop {
        let answer = ask(question, default.or(models.first().map(String::as_str)).unwrap_or_default()).await?;
        match numbered(shown, &answer) {
            Some(name) => return Ok(Some(name.clone())),
            None if !shown.is_empty() && answer.parse::<usize>().is_ok() => {
                terminal::note(YELLOW, &format!("The numbers go from 1 to {}.", shown.len()));
            }
            None => return Ok(Some(answer).filter(|name| !name.is_empty())),
        }
    }
}

/// Counted from one.
pub(super) fn numbered<'a, T>(items: &'a [T], answer: &str) -> Option<&'a T> {
    items.get(answer.trim_end_matches('.').parse::<usize>().ok()?.checked_sub(1)?)
}
