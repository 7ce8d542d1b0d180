//! The rows that are ready for the scrollback.

use ratatui::style::Style;

use crate::row::Row;

#[derive(Default)]
pub(super) struct Scrollback {
    pub(super) rows: Vec<Row>,
    pub(super) width: usize,
    /// The last thing added was a card of one row. No blank row is put between such cards.
    pub(super) is_after_short_card: bool,
}

impl Scrollback {
    pub(super) fn block(&mut self, rows: impl IntoIterator<Item = Row>) {
        self.rows.push(Row::default());
        self.rows.extend(rows);
        self.is_after_short_card = false;
    }

    pub(super) fn note(&mut self, text: impl Into<String>, style: Style) {
        self.block([Row::new(text, style).prefixed("■ ", style)]);
    }

    pub(super) fn card(&mut self, rows: Vec<Row>) {
        let is_short = rows.len() == 1;
        if is_short && self.is_after_short_card {
            self.rows.extend(rows)
        } else {
            self.block(rows)
        }
        self.is_after_short_card = is_short;
    }
}
