//! Colours code, in the terminal's own palette.

use std::sync::LazyLock;

use ratatui::style::Style;
use ratatui::text::Span;
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::theme::{ACCENT, BAD, BOLD, GOOD, MUTED, NOTICE, PLAIN};

/// A grammar can take very long over a minified line, so such a line and the rest of its block stay plain.
const MAX_LINE_BYTES: usize = 1000;
const MAX_LINES: usize = 2000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);
static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let styles = [
        ("comment", MUTED),
        ("string", GOOD),
        ("constant", ACCENT),
        ("keyword.operator", PLAIN),
        ("keyword", NOTICE),
        ("storage", NOTICE),
        ("entity.name", BOLD),
        ("support", ACCENT),
        ("markup.inserted", GOOD),
        ("markup.deleted", BAD),
    ];
    styles.into_iter().filter_map(|(scope, style)| Some((Scope::new(scope).ok()?, style))).collect()
});

/// Remembers the whole lines of the last block, so that one that is streaming is parsed once.
#[derive(Default)]
pub(super) struct Highlighter {
    language: String,
    source: String,
    lines: Vec<Vec<Span<'static>>>,
    state: Option<(ParseState, ScopeStack)>,
}

impl Highlighter {
    pub(super) fn lines(&mut self, language: &str, code: &str) -> Vec<Vec<Span<'static>>> {
        if self.language != language || !code.starts_with(&self.source) {
            *self = Self { language: language.into(), state: start(language), ..Self::default() };
        }
        let (whole, partial) = code.split_at(code.rfind('\n').map_or(0, |at| at + 1).max(self.source.len()));
        for line in whole[self.source.len()..].split_inclusive('\n') {
            self.state.take_if(|_| self.lines.len() >= MAX_LINES);
            self.lines.push(colour(&mut self.state, line));
            self.source += line;
        }
        let partial = (!partial.is_empty()).then(|| colour(&mut self.state.clone(), partial));
        self.lines.iter().cloned().chain(partial).collect()
    }
}

fn start(language: &str) -> Option<(ParseState, ScopeStack)> {
    // A language without a grammar uses the most similar one.
    let token = match language {
        "" => return None,
        "ts" | "tsx" | "typescript" | "jsx" | "mjs" => "js",
        "shell" | "console" => "sh",
        "jsonc" => "json",
        "toml" | "ini" => "properties",
        "csharp" => "cs",
        "kotlin" | "kt" | "swift" => "scala",
        other => other,
    };
    Some((ParseState::new(SYNTAXES.find_syntax_by_token(token)?), ScopeStack::new()))
}

fn colour(state: &mut Option<(ParseState, ScopeStack)>, line: &str) -> Vec<Span<'static>> {
    let span = |text: &str, style| Span::styled(text.trim_end_matches('\n').to_owned(), style);
    let parse = |(parser, scopes): &mut (ParseState, ScopeStack)| {
        let changes = parser.parse_line(line, &SYNTAXES).ok()?;
        let styled = |(range, change)| scopes.apply(change).ok().map(|()| span(&line[range], style_of(scopes)));
        ScopeRangeIterator::new(&changes, line).map(styled).collect::<Option<Vec<_>>>()
    };
    state.as_mut().filter(|_| line.len() <= MAX_LINE_BYTES).and_then(parse).unwrap_or_else(|| {
        *state = None;
        vec![span(line, PLAIN)]
    })
}

/// The innermost scope that has a style decides.
fn style_of(scopes: &ScopeStack) -> Style {
    let style = |scope: &Scope| STYLES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
    scopes.as_slice().iter().rev().find_map(style).map_or(PLAIN, |(_, style)| *style)
}
