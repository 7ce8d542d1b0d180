//! Makes untrusted settings safe to print.

use crate::Secret;

const HIDDEN: &str = "[hidden]";
const KEY_PREFIXES: [&str; 8] = ["sk-", "sk_", "ghp_", "gho_", "github_pat_", "glpat-", "xox", "AIza"];
/// A shorter word is no key.
const MIN_KEY_BYTES: usize = 6;

/// On one line, with nothing that a terminal would obey or leave out, and no run of spaces to push text out of view.
pub(super) fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            ' ' if shown.ends_with(' ') => {}
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}

/// Hides single words only, and no path, so that a command cannot be hidden by calling it a key.
pub(super) fn without_keys(text: &str) -> String {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_-.~+/".contains(c);
    let (mut shown, mut rest, mut name) = (String::new(), text, "");
    while let Some(start) = rest.find(is_in_word) {
        let (gap, from_word) = rest.split_at(start);
        let (word, after) = from_word.split_at(from_word.find(|c| !is_in_word(c)).unwrap_or(from_word.len()));
        let is_value = match gap.trim_matches(['"', '\'', '\\', ' ']) {
            ":" | "=" => Secret::is_suggested_by(name),
            "" | "," if name.starts_with("--") => Secret::is_suggested_by(name),
            "" => matches!(name, "Bearer" | "Basic" | "token"),
            _ => false,
        };
        let is_key = is_value && !word.starts_with(['/', '.', '~', '-']) && word != "Bearer"
            || KEY_PREFIXES.iter().any(|prefix| word.starts_with(prefix));
        let is_password = gap == ":" && name.starts_with("//") && after.starts_with('@');
        shown.extend([gap, if is_password || is_key && word.len() >= MIN_KEY_BYTES { HIDDEN } else { word }]);
        (rest, name) = (after, word);
    }
    shown + rest
}
