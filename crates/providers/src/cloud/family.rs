//! Finds the vendor's name for a model in the name that a cloud gives it.

use crate::known_models::{ANTHROPIC, GOOGLE, KnownModel, OPENAI};

const FAMILY_WORDS: [&str; 3] = ["claude", "gpt", "gemini"];

/// `names` are the setting `family`, the name that is sent, and the model's key in the settings, as far as they exist.
/// One that Sprag knows wins, and then one that at least tells the vendor.
pub(crate) fn family_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.map(vendors_name).collect();
    let known = names.iter().find(|name| known_model(name).is_some());
    let telling = || names.iter().find(|name| FAMILY_WORDS.iter().any(|word| name.contains(word)));
    known.or_else(telling).or(names.first()).cloned().unwrap_or_default()
}

pub(crate) fn known_model(family: &str) -> Option<&'static KnownModel> {
    ANTHROPIC.iter().chain(OPENAI).chain(GOOGLE).find(|known| known.id == family)
}

/// `eu.anthropic.claude-sonnet-4-5-20250929-v1:0` and `claude-sonnet-4-5@20250929` are both `claude-sonnet-4-5`.
fn vendors_name(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let name = ["anthropic.", "openai."].iter().find_map(|vendor| name.split_once(vendor)).map_or(&*name, |(_, it)| it);
    let mut name = name.split(['@', ':']).next().unwrap_or(name);
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    while let Some((start, end)) = name.rsplit_once('-')
        && (end.strip_prefix('v').is_some_and(is_number) || end.len() == 8 && is_number(end))
    {
        name = start;
    }
    // Claude 4 itself is told from its successors by its date.
    if name.starts_with("claude") && name.ends_with("-4") { format!("{name}-0") } else { name.into() }
}
