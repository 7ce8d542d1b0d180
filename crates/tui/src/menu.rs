//! A list with one item selected.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use unicode_width::UnicodeWidthStr;

use crate::row::{Row, Wrap};
use crate::screen::Frame;
use crate::theme::{DIM, HIGHLIGHT, PLAIN};

const SHOWN_ITEMS: usize = 8;
/// Details are lined up, except after a label that is longer than this.
const MAX_LABEL_COLUMN: usize = 48;

#[derive(Clone, Default)]
pub(crate) struct Item {
    pub(crate) value: String,
    pub(crate) label: String,
    pub(crate) detail: String,
    pub(crate) is_ticked: bool,
    /// Its key only selects it.
    pub(crate) needs_enter: bool,
}

impl Item {
    pub(crate) fn new(label: impl Into<String>, detail: impl Into<String>) -> Self {
        let label = label.into();
        Self { value: label.clone(), label, detail: detail.into(), ..Self::default() }
    }

    pub(crate) fn with_value(self, value: impl Into<String>) -> Self {
        Self { value: value.into(), ..self }
    }
}

#[derive(Default)]
pub(crate) struct Menu {
    pub(crate) items: Vec<Item>,
    pub(crate) at: usize,
    pub(crate) has_ticks: bool,
}

impl Menu {
    pub(crate) fn new(items: Vec<Item>) -> Self {
        Self { items, ..Self::default() }
    }

    /// The items whose labels hold the query's letters, the best first.
    pub(crate) fn matching(items: &[Item], query: &str) -> Self {
        let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let (mut matcher, mut chars) = (Matcher::new(Config::DEFAULT), Vec::new());
        let score =
            |item: &Item| Some((pattern.score(Utf32Str::new(&item.label, &mut chars), &mut matcher)?, item.clone()));
        let mut found: Vec<_> = items.iter().filter_map(score).collect();
        found.sort_by_key(|(score, item)| (item.label != query, std::cmp::Reverse(*score)));
        Self::new(found.into_iter().map(|(_, item)| item).collect())
    }

    pub(crate) fn selected(&self) -> Option<&Item> {
        self.items.get(self.at)
    }

    pub(crate) fn ticked(&self) -> Vec<String> {
        self.items.iter().filter(|item| item.is_ticked).map(|item| item.value.clone()).collect()
    }

    /// Whether the key was one of its own.
    pub(crate) fn press(&mut self, key: KeyEvent) -> bool {
        let count = self.items.len();
        match (key.code, key.modifiers == KeyModifiers::CONTROL) {
            _ if count == 0 => return false,
            (KeyCode::Up, _) | (KeyCode::Char('p'), true) => self.at = (self.at + count - 1) % count,
            (KeyCode::Down, _) | (KeyCode::Char('n'), true) => self.at = (self.at + 1) % count,
            (KeyCode::Char(' '), false) if self.has_ticks => self.items[self.at].is_ticked ^= true,
            _ => return false,
        }
        true
    }

    /// With the cursor on the selected item, which alone is shown whole.
    pub(crate) fn frame(&self, width: usize) -> Frame {
        let first = (self.at + 1).saturating_sub(SHOWN_ITEMS);
        let shown = self.items.iter().enumerate().skip(first).take(SHOWN_ITEMS);
        let widths = shown.clone().map(|(_, item)| item.label.width());
        let column = widths.filter(|width| *width <= MAX_LABEL_COLUMN).max().unwrap_or(0);
        let mut frame = Frame::default();
        for (at, item) in shown {
            let (mark, style, wrap) =
                if at == self.at { ("❯ ", HIGHLIGHT, Wrap::Words) } else { ("  ", PLAIN, Wrap::Cut) };
            let mut row = Row::new(&item.label, style).wrapped(wrap);
            if !item.detail.is_empty() {
                row = row.and(" ".repeat(column.saturating_sub(item.label.width()) + 2) + &item.detail, DIM);
            }
            if self.has_ticks {
                row = row.prefixed(if item.is_ticked { "[x] " } else { "[ ] " }, style);
            }
            if at == self.at {
                frame.cursor = (frame.lines.len(), 0);
            }
            frame.add(&[row.prefixed(mark, style)], width);
        }
        if self.items.len() > SHOWN_ITEMS {
            frame.add(&[Row::new(format!("  {} of {}", self.at + 1, self.items.len()), DIM)], width);
        }
        frame
    }
}
