//! Finds the secrets in a variable's value, and the forms in which they can be masked without garbling other text.

use std::path::Path;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use sprag_core::{MASK, Pattern};

use super::names::{self, is_among};
use super::words;

/// A value made of these words alone is a default or a placeholder.
const COMMON_WORDS: &str = "a access admin anything api app auth basic bearer change changeit changeme client \
    database db default demo dev development do dummy empty enter example fake false guest here in insecure insert \
    jwt key keys lm local localhost me minioadmin mongo my mysql needed no none not null off ollama on openai pass \
    passwd password placeholder please postgres postgresql prod production redis replace required root sample secret \
    sk some staging string studio super test testing the this to todo token true unused use user value with x xx xxx \
    xxxx yes your";
/// Issuers start their tokens with these so that they can be recognised.
const TOKEN_PREFIXES: &str = "ghp_ gho_ ghr_ ghs_ ghu_ github_pat_ glpat- xoxb- xoxp- xapp- sk- sk_live_ rk_live_ \
    whsec_ pypi- npm_ hf_ AKIA AIza";
const KEY_FILE_ENDINGS: [&str; 6] = [".json", ".pem", ".key", ".p12", ".crt", ".txt"];
/// A shorter value is not masked even beside its name.
const MIN_SECRET_BYTES: usize = 4;
/// A shorter line of a value with several is too likely to occur elsewhere.
const MIN_LINE_BYTES: usize = 16;

/// Whether the value as a whole is a secret.
pub(super) fn is_secret(name: &str, value: &str) -> bool {
    if is_token(value) || value.contains("PRIVATE KEY") && value.contains("-----BEGIN") {
        return true;
    }
    if is_bundler_login(name, value) {
        return true;
    }
    let is_switch = || value.len() < 2 || is_among("true false yes no on off none", &value.to_ascii_lowercase());
    // A webhook's address is its secret. In other addresses only a part can be.
    let is_address = || value.contains("://") && !value.starts_with('{') && !name.to_lowercase().contains("webhook");
    names::marks_secret(name) && !is_switch() && !is_path(value) && !is_address()
}

/// Bundler takes a host's login from a variable such as `BUNDLE_GEMS__EXAMPLE__COM`.
fn is_bundler_login(name: &str, value: &str) -> bool {
    let first = name.strip_prefix("BUNDLE_").and_then(|rest| rest.split_once("__"));
    first.is_some_and(|(first, _)| !is_among("BUILD LOCAL MIRROR", first))
        && !value.contains("://")
        && (value.contains(':') || looks_random(value))
}

fn is_token(value: &str) -> bool {
    let is_word = || value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    value.len() >= 20 && is_word() && TOKEN_PREFIXES.split(' ').any(|it| value.starts_with(it)) && looks_random(value)
}

/// Whether it has a long run of letters and digits, which names of models, hosts and versions do not.
pub(super) fn looks_random(value: &str) -> bool {
    let is_mixed = |run: &str| run.contains(|c: char| c.is_ascii_digit()) && run.contains(char::is_alphabetic);
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= 16 && is_mixed(run))
}

pub(super) fn is_path(value: &str) -> bool {
    // Base64 can start with a slash too, but then it names no folder.
    let top = Path::new(value).ancestors().filter(|it| it.parent().is_some()).last();
    ["~/", "./", "../"].iter().any(|start| value.starts_with(start))
        || KEY_FILE_ENDINGS.iter().any(|ending| value.ends_with(ending))
        || value.starts_with('/') && top.is_some_and(Path::exists)
}

/// The patterns for a variable's secret, with its name as shells, YAML, JSON and Python print it.
pub(super) fn named(name: &str, secret: &str) -> Vec<Pattern> {
    let labels = ["=", "=\"", ": ", "\": \"", "': '"].map(|sign| [name, sign].concat());
    let mut found: Vec<_> = labels.iter().flat_map(|label| patterns(label, secret, "")).collect();
    if is_bundler_login(name, secret) {
        in_authority(&format!("{secret}@"), &mut found);
    }
    found.sort_unstable();
    found.dedup();
    found
}

/// The patterns for a secret. One that could be an ordinary word is hidden only between `before` and `after`.
pub(super) fn patterns(before: &str, secret: &str, after: &str) -> Vec<Pattern> {
    let secret = secret.trim();
    if let Some((_, token)) = secret.split_once(' ').filter(|(scheme, _)| is_scheme(scheme)) {
        return forms(&[before, &secret[..secret.len() - token.len()]].concat(), token, after);
    }
    forms(before, secret, after)
}

fn forms(before: &str, secret: &str, after: &str) -> Vec<Pattern> {
    if is_placeholder(secret) {
        return Vec::new();
    }
    let beside_name = (!before.is_empty()).then(|| Pattern::between(before, secret, after));
    if !is_distinctive(secret) || beside_name.is_some() && words::is_plain(secret) {
        return beside_name.into_iter().collect();
    }
    let mut found = vec![Pattern::anywhere(secret)];
    // This one remains if a variable without a secret turns out to have the same value.
    found.extend(beside_name.filter(|_| words::is_name(secret)));
    if secret.contains(['"', '\\', '\n']) {
        let json = Value::from(secret).to_string();
        found.push(Pattern::anywhere(&json[1..json.len() - 1]));
    }
    // Diffs and numbered listings put something before each line.
    if secret.contains('\n') && !secret.starts_with('{') {
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES);
        found.extend(lines.filter(|line| !line.starts_with("-----")).map(Pattern::anywhere));
    }
    found
}

/// Whether the word comes before the token in an `Authorization` header.
fn is_scheme(word: &str) -> bool {
    ["bearer", "basic", "token"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
}

pub(super) fn is_placeholder(value: &str) -> bool {
    let is_reference = value.starts_with("${")
        || value.starts_with("$(")
        || value.starts_with("{env:")
        || value.starts_with("{file:")
        || value.strip_prefix('$').is_some_and(|name| name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_'));
    let lower = value.to_ascii_lowercase();
    let is_common =
        || lower.split([' ', '-', '_', '<', '>', '.']).all(|it| it.is_empty() || is_among(COMMON_WORDS, it));
    value.len() < MIN_SECRET_BYTES || is_reference || value.contains(MASK) || is_common()
}

pub(super) fn is_distinctive(value: &str) -> bool {
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
    let is_wordlike = value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase() || b"-_ ".contains(&byte));
    value.len() >= if is_number || is_wordlike { 12 } else { 8 }
}

/// The secrets that are part of a longer value: a URL, a header, a connection string, options or JSON.
pub(super) fn embedded(value: &str) -> Vec<Pattern> {
    let mut found = Vec::new();
    if value.starts_with('{')
        && let Ok(json) = serde_json::from_str(value)
    {
        in_json("", &json, &mut found);
        return found;
    }
    for (at, _) in value.match_indices("://") {
        in_authority(&value[at + 3..], &mut found);
    }
    if !value.contains(['=', ' ']) {
        return found;
    }
    let mut previous = "";
    for piece in value.split([' ', '\n', ';', '&', '?', ',', '\'', '"']).filter(|piece| !piece.is_empty()) {
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let is_header = previous.strip_suffix(':').is_some_and(names::marks_secret);
        if (is_scheme(previous) || is_header) && piece.len() >= 12 && piece.contains(|c: char| !c.is_ascii_lowercase())
        {
            found.extend(patterns("", piece, ""));
        } else if let Some((name, secret)) = piece.split_once('=')
            && is_name(name)
            && (name == "sig" || is_secret(name, secret))
        {
            found.extend(patterns(&piece[..=name.len()], secret, ""));
        }
        previous = piece.rsplit('=').next().unwrap_or(piece);
    }
    found
}

/// `rest` is what follows a URL's `://`.
fn in_authority(rest: &str, found: &mut Vec<Pattern>) {
    let authority = rest.split(['/', ' ', '\n', '"']).next().unwrap_or(rest);
    let Some((userinfo, _)) = authority.rsplit_once('@') else { return };
    let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
    if looks_random(user) {
        found.push(Pattern::anywhere(user));
    }
    if password != user && password != "x-oauth-basic" {
        found.extend(patterns(&format!("{user}:"), password, "@"));
        if password.contains('%') {
            found.extend(patterns("", &percent_decode_str(password).decode_utf8_lossy(), ""));
        }
    }
}

fn in_json(name: &str, json: &Value, found: &mut Vec<Pattern>) {
    match json {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| in_json(name, field, found)),
        Value::Array(items) => items.iter().for_each(|item| in_json(name, item, found)),
        Value::String(text) => {
            found.extend(embedded(text));
            // `access` and `refresh` are what OpenCode calls its OAuth tokens.
            if is_secret(name, text) || matches!(name, "access" | "refresh") && looks_random(text) {
                found.extend(patterns("", text, ""));
            }
        }
        _ => {}
    }
}
