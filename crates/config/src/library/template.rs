//! Fills in a command's template. It is cut into pieces first, so that an argument cannot become a command.

use std::collections::{BTreeSet, HashSet};

use super::quoting::Script;
use super::syntax::{Placeholder, Syntax};

/// If filling in could come to more, the arguments follow the template instead, and nothing is run.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

const NOT_RUN: &str = "[A command was not run: this argument cannot be quoted safely at its place in the command.]";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expansion {
    pub pieces: Vec<Piece>,
    /// What follows each `@` in the text. Not all of them need be files.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// A script whose output takes its place.
    Shell(String),
}

pub(super) fn hints(template: &str, syntax: &Syntax) -> Vec<String> {
    let used: BTreeSet<_> =
        syntax.placeholders(template, usize::MAX).0.into_iter().map(|(_, placeholder)| placeholder).collect();
    let hint = |placeholder| match placeholder {
        Placeholder::Position(position) => format!("${position}"),
        Placeholder::All => "$ARGUMENTS".into(),
    };
    used.into_iter().map(hint).collect()
}

struct Arguments<'a> {
    syntax: &'a Syntax,
    text: &'a str,
    words: Vec<&'a str>,
    /// The highest position in the template, which takes the remaining words too.
    last: Option<Placeholder>,
}

impl Arguments<'_> {
    /// As one text, and word by word.
    fn value(&self, placeholder: Placeholder) -> (String, &[&str]) {
        let Placeholder::Position(position) = placeholder else { return (self.text.into(), &self.words) };
        let words = self.words.get(position - 1..).unwrap_or_default();
        let words = if self.last == Some(placeholder) { words } else { &words[..words.len().min(1)] };
        (words.join(" "), words)
    }

    fn fill_text(&self, template: &str) -> String {
        let (found, rest) = self.syntax.placeholders(template, self.words.len());
        found.into_iter().map(|(before, it)| before + &self.value(it).0).collect::<String>() + &rest
    }

    fn fill_script(&self, template: &str) -> Option<String> {
        let (found, rest) = self.syntax.placeholders(template, self.words.len());
        let mut script = Script::default();
        for (before, placeholder) in found {
            let (text, words) = self.value(placeholder);
            script.push_code(&before);
            script.push_data(&text, words)?;
        }
        Some(script.text + &rest)
    }
}

/// Without `runs_scripts`, they stay text.
pub(super) fn expand(template: &str, syntax: &Syntax, arguments: &str, runs_scripts: bool) -> Expansion {
    let (template, text) = (template.trim(), arguments.trim());
    let words = words(text);
    let used: Vec<_> =
        syntax.placeholders(template, words.len()).0.into_iter().map(|(_, placeholder)| placeholder).collect();
    if used.len().saturating_mul(text.len()) > MAX_EXPANDED_BYTES {
        return Expansion { pieces: vec![Piece::Text(format!("{template}\n\n{text}"))], files: Vec::new() };
    }
    let last = used.iter().copied().filter(|placeholder| *placeholder != Placeholder::All).max();
    let arguments = Arguments { syntax, text, words, last };

    let (mut pieces, mut rest) = (Vec::new(), template);
    while runs_scripts && let Some((before, script, after)) = syntax.next_script(rest) {
        pieces.push(Piece::Text(arguments.fill_text(before)));
        pieces.push(arguments.fill_script(script).map_or(Piece::Text(NOT_RUN.into()), Piece::Shell));
        rest = after;
    }
    let end = arguments.fill_text(rest);
    let end = if used.is_empty() { format!("{end}\n\n{text}") } else { end };
    pieces.push(Piece::Text(end.trim_end().into()));
    pieces.retain(|(Piece::Text(text) | Piece::Shell(text))| !text.is_empty());

    let texts = pieces.iter().filter_map(|piece| if let Piece::Text(text) = piece { Some(&**text) } else { None });
    let mut seen = HashSet::new();
    let files = texts.flat_map(mentions).filter(|path| seen.insert(*path)).map(String::from).collect();
    Expansion { pieces, files }
}

/// A command's arguments as at most `count` values, of which the last takes the remaining words too.
pub fn split_arguments(text: &str, count: usize) -> Vec<String> {
    let words = words(text.trim());
    let (single, rest) = words.split_at(count.saturating_sub(1).min(words.len()));
    single.iter().map(|word| word.to_string()).chain((count > 0 && !rest.is_empty()).then(|| rest.join(" "))).collect()
}

/// Splits at spaces. Quotes group only if they enclose whole words, so that an apostrophe is just a character.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let quoted = text.strip_prefix(['"', '\'']).and_then(|inside| inside.split_once(first));
        let quoted = quoted.filter(|(_, after)| after.chars().next().is_none_or(char::is_whitespace));
        let (word, after) = quoted.or_else(|| text.split_once(char::is_whitespace)).unwrap_or((text, ""));
        words.push(word);
        text = after.trim_start();
    }
    words
}

fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || c == ',');
    let paths = words.filter_map(|word| word.trim_start_matches(['(', '[', '"', '\'']).strip_prefix('@'));
    paths.map(|path| path.trim_end_matches(|c| ".:;!?)]\"'`".contains(c))).filter(|path| !path.is_empty())
}
