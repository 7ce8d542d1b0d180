//! Lays a table out in columns, or as records where those do not fit.

use pulldown_cmark::Alignment;
use ratatui::text::Span;

use crate::row::Row;
use crate::theme::DIM;

const GAP: &str = "  ";
/// A column is not squeezed below this.
const MIN_COLUMN_WIDTH: usize = 12;

pub(super) type Cell = Vec<Span<'static>>;

/// The first record is the heading.
pub(super) fn rows(records: &[Vec<Cell>], alignments: &[Alignment], width: usize) -> Vec<Row> {
    let Some(widths) = widths(records, alignments.len(), width) else { return as_records(records) };
    let mut rows = Vec::new();
    for (at, record) in records.iter().enumerate() {
        let cells: Vec<_> =
            record.iter().zip(&widths).map(|(cell, width)| Row::of(cell.clone()).lines(*width)).collect();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let mut spans = Vec::new();
            for ((cell, width), alignment) in cells.iter().zip(&widths).zip(alignments) {
                let text = cell.get(line).cloned().unwrap_or_default();
                let slack = width.saturating_sub(text.width());
                let left = match alignment {
                    Alignment::Right => slack,
                    Alignment::Center => slack / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                spans.push(Span::raw(" ".repeat(left)));
                spans.extend(text.spans);
                spans.push(Span::raw(" ".repeat(slack - left) + GAP));
            }
            spans.pop();
            rows.push(Row::of(spans));
        }
        if at == 0 {
            rows.push(Row::new(widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join(GAP), DIM));
        }
    }
    rows
}

/// The widest columns are narrowed first. `None` if the table does not fit.
fn widths(records: &[Vec<Cell>], columns: usize, width: usize) -> Option<Vec<usize>> {
    let natural = |column: usize| {
        let cells = records.iter().filter_map(|record| record.get(column));
        cells.map(|cell| cell.iter().map(Span::width).sum()).max().unwrap_or(0).max(2)
    };
    let natural: Vec<usize> = (0..columns).map(natural).collect();
    let room = width.saturating_sub(GAP.len() * columns.saturating_sub(1));
    let capped = |cap: usize| natural.iter().map(|width| cap.min(*width)).collect::<Vec<_>>();
    (MIN_COLUMN_WIDTH..=room).rev().map(capped).find(|widths| widths.iter().sum::<usize>() <= room)
}

fn as_records(records: &[Vec<Cell>]) -> Vec<Row> {
    let Some((heading, records)) = records.split_first() else { return Vec::new() };
    let field = |(name, value): (&Cell, &Cell)| Row::of([&name[..], &[Span::raw(": ")], value].concat());
    let records: Vec<Vec<_>> = records.iter().map(|record| heading.iter().zip(record).map(field).collect()).collect();
    records.join(&Row::default())
}
