//! A line of styled text before it is fitted to a width. Its control codes are escaped here, before display.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::theme::DIM;
use crate::untrusted::escape_controls;

const TAB: &str = "    ";
/// Even code is broken here, so that one huge line does not have to be held glyph by glyph.
const MAX_CODE_COLUMNS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Row {
    /// Before the first line.
    first_prefix: Vec<Span<'static>>,
    /// Before each further line, and as wide as `first_prefix`.
    later_prefix: Vec<Span<'static>>,
    body: Vec<Span<'static>>,
    wrap: Wrap,
}

/// What happens at the right edge.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Wrap {
    #[default]
    Words,
    Anywhere,
    Cut,
}

impl Row {
    pub(crate) fn new(text: impl Into<String>, style: Style) -> Self {
        Self::default().and(text, style)
    }

    pub(crate) fn of(body: Vec<Span<'static>>) -> Self {
        Self { body, ..Self::default() }
    }

    pub(crate) fn and(mut self, text: impl Into<String>, style: Style) -> Self {
        self.body.push(Span::styled(text.into(), style));
        self
    }

    pub(crate) fn wrapped(self, wrap: Wrap) -> Self {
        Self { wrap, ..self }
    }

    /// Puts a mark before the first line, and indents the others to match.
    pub(crate) fn prefixed(mut self, mark: impl Into<String>, style: Style) -> Self {
        let mark = Span::styled(mark.into(), style);
        self.later_prefix.insert(0, Span::raw(" ".repeat(mark.width())));
        self.first_prefix.insert(0, mark);
        self
    }

    /// Puts a mark before every line.
    pub(crate) fn with_gutter(mut self, mark: &'static str) -> Self {
        self.later_prefix.insert(0, Span::styled(mark, DIM));
        self.first_prefix.insert(0, Span::styled(mark, DIM));
        self
    }

    /// The row's lines for the scrollback. Code is left for the terminal to wrap, so that it copies as written.
    pub(crate) fn committed_lines(&self, width: usize) -> Vec<Line<'static>> {
        self.lines(if self.wrap == Wrap::Anywhere && self.first_prefix.is_empty() { MAX_CODE_COLUMNS } else { width })
    }

    /// At least one line.
    pub(crate) fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let room = width.saturating_sub(self.first_prefix.iter().map(Span::width).sum()).max(2);
        let texts: Vec<_> = self.body.iter().map(|span| escape_controls(&span.content).replace('\t', TAB)).collect();
        let styled = texts.iter().zip(&self.body);
        let mut unread =
            styled.flat_map(|(text, span)| text.graphemes(true).map(|glyph| (glyph, span.style))).peekable();
        let (mut lines, mut glyphs) = (Vec::new(), Vec::new());
        loop {
            while unread.peek().is_some() && fitting(&glyphs, room) == glyphs.len() {
                glyphs.extend(unread.by_ref().take(glyphs.len() + 128));
            }
            let prefix = if lines.is_empty() { &self.first_prefix } else { &self.later_prefix };
            let (mut end, mut next) = (fitting(&glyphs, room), 0);
            if end < glyphs.len() {
                if self.wrap == Wrap::Cut {
                    return vec![line(prefix, &[&glyphs[..fitting(&glyphs, room - 1)], &[("…", DIM)]].concat())];
                }
                (end, next) = self.break_near(&glyphs, end);
            }
            lines.push(line(prefix, &glyphs[..end]));
            glyphs.drain(..next);
            if next == 0 || (glyphs.is_empty() && unread.peek().is_none()) {
                return lines;
            }
        }
    }

    /// Where a line ends whose first `fit` glyphs have room, and where the next begins.
    fn break_near(&self, glyphs: &[Glyph], fit: usize) -> (usize, usize) {
        if glyphs[fit].0 == "\n" {
            return (fit, fit + 1);
        }
        // Chinese and Japanese are written without spaces, and may break after any character.
        let is_gap = |at: &usize| glyphs[*at].0 == " " || glyphs[at - 1].0.width() > 1;
        match (1..=fit).rev().find(is_gap).filter(|_| self.wrap == Wrap::Words) {
            Some(at) => (at, at + usize::from(glyphs[at].0 == " ")),
            None => (fit.max(1), fit.max(1)),
        }
    }
}

type Glyph<'a> = (&'a str, Style);

/// How many glyphs there are before a newline or the edge.
fn fitting(glyphs: &[Glyph], room: usize) -> usize {
    let mut used = 0;
    let fits = |(glyph, _): &&Glyph| {
        used += glyph.width();
        *glyph != "\n" && used <= room
    };
    glyphs.iter().take_while(fits).count()
}

fn line(prefix: &[Span<'static>], glyphs: &[Glyph]) -> Line<'static> {
    let span = |run: &[Glyph]| Span::styled(run.iter().map(|(glyph, _)| *glyph).collect::<String>(), run[0].1);
    prefix.iter().cloned().chain(glyphs.chunk_by(|a, b| a.1 == b.1).map(span)).collect()
}

pub(crate) fn lines(rows: &[Row], width: usize) -> Vec<Line<'static>> {
    rows.iter().flat_map(|row| row.lines(width)).collect()
}

/// The last `count` lines. Rows above those cost nothing.
pub(crate) fn last_lines(rows: &[Row], width: usize, count: usize) -> Vec<Line<'static>> {
    let mut lines: Vec<_> = rows.iter().rev().flat_map(|row| row.lines(width).into_iter().rev()).take(count).collect();
    lines.reverse();
    lines
}
