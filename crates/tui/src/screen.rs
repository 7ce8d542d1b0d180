//! Paints inline. Committed rows are printed once, and from then on belong to the terminal: its scrollback, selection
//! and search. Beneath them a live frame is redrawn in place.
//!
//! Ratatui's own inline viewport has a fixed height, and waits for the terminal to report its cursor. This one moves
//! only relative to where it left the cursor.

use std::fmt::Write;

use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Line;

use crate::row::Row;

const BEGIN_FRAME: &str = "\x1b[?2026h\x1b[?25l";
const END_FRAME: &str = "\x1b[?25h\x1b[?2026l";
const ERASE_LINE: &str = "\r\x1b[2K";
/// From the second column, because tmux saves to its history a screen that is erased from the corner.
const ERASE_DOWN: &str = "\r\x1b[2K\x1b[C\x1b[J\r";
/// Terminals differ on the width of some emoji, and a live line that wrapped would throw off the count.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Size {
    pub(crate) width: usize,
    pub(crate) height: usize,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Frame {
    pub(crate) lines: Vec<Line<'static>>,
    /// The line and the column.
    pub(crate) cursor: (usize, usize),
}

impl Frame {
    pub(crate) fn add(&mut self, rows: &[Row], width: usize) {
        self.lines.extend(crate::row::lines(rows, width));
    }

    /// Adds a frame beneath, and takes its cursor.
    pub(crate) fn focus(&mut self, other: Self) {
        self.cursor = (self.lines.len() + other.cursor.0, other.cursor.1);
        self.lines.extend(other.lines);
    }

    /// Cuts the frame to the height, since a line that scrolls off the top cannot be erased. The cursor's line is kept.
    fn fit(&mut self, height: usize) {
        let cut = self.lines.len().saturating_sub(height).min(self.cursor.0);
        self.lines.drain(..cut);
        self.cursor.0 -= cut;
        self.lines.resize(self.lines.len().clamp(1, height), Line::default());
    }
}

pub(crate) struct Screen {
    has_colour: bool,
    shown: Frame,
    size: Size,
}

impl Screen {
    pub(crate) fn new(has_colour: bool) -> Self {
        Self { has_colour, shown: Frame::default(), size: Size { width: 0, height: 0 } }
    }

    /// The bytes that print `committed` and turn the frame that is shown into this one.
    pub(crate) fn paint(&mut self, committed: &[Row], mut frame: Frame, size: Size) -> String {
        frame.fit(size.height);
        let is_resized = size != self.size;
        if !is_resized && committed.is_empty() && frame == self.shown {
            return String::new();
        }
        let mut out = String::from(BEGIN_FRAME);
        up(&mut out, self.lines_above_cursor(size.width));
        if is_resized || !committed.is_empty() {
            out += ERASE_DOWN;
            self.shown.lines.clear();
        }
        for line in committed.iter().flat_map(|row| row.committed_lines(size.width)) {
            self.put(&mut out, &line);
            out += "\r\n";
        }
        out += WRAP_OFF;
        for (at, line) in frame.lines.iter().enumerate() {
            out += if at == 0 { "" } else { "\r\n" };
            if self.shown.lines.get(at) != Some(line) {
                out += ERASE_LINE;
                self.put(&mut out, line);
            }
        }
        let is_shorter = frame.lines.len() < self.shown.lines.len();
        if is_shorter {
            out += "\n";
            out += ERASE_DOWN;
        }
        up(&mut out, frame.lines.len() - 1 + usize::from(is_shorter) - frame.cursor.0);
        let _ = write!(out, "\x1b[{}G{WRAP_ON}{END_FRAME}", frame.cursor.1 + 1);
        (self.shown, self.size) = (frame, size);
        out
    }

    /// A terminal that has become narrower has wrapped the lines that no longer fit.
    fn lines_above_cursor(&self, width: usize) -> usize {
        let (line, column) = self.shown.cursor;
        if width >= self.size.width {
            return line;
        }
        self.shown.lines.iter().take(line).map(|it| it.width().div_ceil(width).max(1)).sum::<usize>() + column / width
    }

    fn put(&self, out: &mut String, line: &Line) {
        for span in &line.spans {
            let _ = match self.codes(span.style) {
                codes if codes.is_empty() => write!(out, "{}", span.content),
                codes => write!(out, "\x1b[{codes}m{}\x1b[m", span.content),
            };
        }
    }

    fn codes(&self, style: Style) -> String {
        let modifiers = [
            (Modifier::BOLD, "1"),
            (Modifier::DIM, "2"),
            (Modifier::ITALIC, "3"),
            (Modifier::UNDERLINED, "4"),
            (Modifier::REVERSED, "7"),
            (Modifier::CROSSED_OUT, "9"),
        ];
        let colours = [(Color::Red, "31"), (Color::Green, "32"), (Color::Magenta, "35"), (Color::Cyan, "36")];
        let modifiers = modifiers.iter().filter(|(it, _)| style.add_modifier.contains(*it)).map(|(_, code)| *code);
        let colour = colours.iter().filter(|(it, _)| self.has_colour && style.fg == Some(*it)).map(|(_, code)| *code);
        modifiers.chain(colour).collect::<Vec<_>>().join(";")
    }
}

fn up(out: &mut String, lines: usize) {
    if lines > 0 {
        let _ = write!(out, "\x1b[{lines}A");
    }
}
