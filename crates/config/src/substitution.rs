//! Fills in `{env:NAME}` and `{file:PATH}`. What is filled in is never scanned again, so it stays text.

use std::path::Path;

use crate::{Environment, file};

/// A string that grows past this by substitution is refused.
const MAX_FILLED_BYTES: usize = 4 << 20;

pub(crate) struct Filled {
    pub text: String,
    /// The first variable that was not set, and so became nothing.
    pub unset: Option<String>,
}

/// The error is a problem to show to the user.
pub(crate) fn fill(template: &str, folder: &Path, env: &Environment) -> Result<Filled, String> {
    let mut filled = Filled { text: String::new(), unset: None };
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('}') {
        let (literal, braced) = before.split_at(before.rfind('{').unwrap_or(before.len()));
        filled.text += literal;
        if let Some(name) = braced.strip_prefix("{env:").map(str::trim) {
            match env.get(name) {
                Some(value) => filled.text += value,
                None => filled.unset = filled.unset.or_else(|| Some(name.into())),
            }
        } else if let Some(path) = braced.strip_prefix("{file:").map(str::trim) {
            let path = folder.join(env.expand_home(path));
            filled.text += file::read_text(&path).map_err(|cause| format!("cannot read {path:?}: {cause}"))?.trim();
        } else {
            filled.text.extend([braced, "}"]);
        }
        if filled.text.len() > MAX_FILLED_BYTES {
            return Err(format!("comes to more than {} MiB; shorten it", MAX_FILLED_BYTES >> 20));
        }
        rest = after;
    }
    filled.text += rest;
    Ok(filled)
}
