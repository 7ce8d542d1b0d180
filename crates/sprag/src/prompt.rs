//! Gathers the task from the arguments and from piped input.

use std::io::{self, IsTerminal};

use anyhow::{Context, bail};
use sprag_engine::MAX_MESSAGE_BYTES;

use crate::exit::UsageError;
use crate::stdin;

pub(crate) fn gather(mut words: Vec<String>) -> anyhow::Result<String> {
    let must_read = words.extract_if(.., |word| word == "-").count() > 0;
    let mut prompt = words.join(" ");
    if must_read || !io::stdin().is_terminal() {
        let advice = if must_read || prompt.is_empty() { "" } else { "If there is none, add </dev/null." };
        let input = stdin::read_to_end(MAX_MESSAGE_BYTES, advice).context("cannot read stdin")?;
        if input.len() > MAX_MESSAGE_BYTES {
            let limit = MAX_MESSAGE_BYTES >> 20;
            bail!(UsageError(format!("the input is over {limit} MiB; save it to a file and name that in the task")));
        }
        prompt = format!("{prompt}\n\n{}", sprag_core::decode_text(&input));
    }
    Ok(prompt.trim().into())
}
