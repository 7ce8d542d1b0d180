//! Markdown as it streams: rows that no later text can change are committed, and the rest stay live.

mod highlight;
mod render;
mod table;

use self::highlight::Highlighter;
use self::render::{Rendered, render};
use crate::row::Row;

/// The unfinished line, the one before it (which may yet become a heading) and the fence that closes open code.
const LIVE_ROWS: usize = 3;

#[derive(Default)]
pub(crate) struct MarkdownStream {
    /// Where the first block begins that is not wholly committed. Earlier text is not parsed again.
    offset: usize,
    /// How many rows have been committed from there on.
    committed: usize,
    /// The width that those were laid out for. At another, a table would have another number of rows.
    width: usize,
    highlighter: Highlighter,
}

impl MarkdownStream {
    /// `text` is all so far. Commits the finished rows to `out`, and returns the live ones.
    pub(crate) fn advance(&mut self, text: &str, width: usize, out: &mut Vec<Row>) -> Vec<Row> {
        let Rendered { mut rows, blocks, table } = self.render(text, width);
        let mut stable = rows.len().saturating_sub(LIVE_ROWS);
        // One more record can widen every column.
        if stable < table.end {
            stable = stable.min(table.start);
        }
        let stable = stable.max(self.committed);
        let live = rows.split_off(stable.min(rows.len()));
        out.extend(rows.into_iter().skip(self.committed));
        // The last block may still turn out to continue the one before it, as `2` becomes the list item `2.`.
        let passed = blocks.iter().rev().skip(1).find(|(_, row)| *row <= stable);
        let (start, row) = passed.copied().unwrap_or_default();
        (self.offset, self.committed) = (self.offset + start, stable - row);
        live
    }

    pub(crate) fn finish(mut self, text: &str, width: usize, out: &mut Vec<Row>) {
        out.extend(self.render(text, width).rows.into_iter().skip(self.committed));
    }

    pub(crate) fn has_committed_any(&self) -> bool {
        self.offset > 0 || self.committed > 0
    }

    fn render(&mut self, text: &str, width: usize) -> Rendered {
        if self.committed == 0 {
            self.width = width;
        }
        render(text.get(self.offset..).unwrap_or_default(), self.width, &mut self.highlighter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row::lines;

    const TEXT: &str = "Title\n===\n\nSome **bold** and `code`,\nthen a table:\n| a | b |\n|---|--:|\n| 1 | 2 |\n| 3 | 4 |\n\
        | much wider | 56789 |\n\n1. one\n\n2. two\n   - inner\n   - more\n\n   ```rust\n   let x = \"s\";\n\n   // c\n   ```\n\
        3. three\n\n> quote\n> on\n\n[1]: http://a.b\n[2]: http://c.d\n\n```\nplain\n\n\n``\n```\n---\n日本語 [link](http://a.b) end";

    #[test]
    fn text_looks_the_same_however_it_is_split() {
        let mut whole = Vec::new();
        MarkdownStream::default().finish(TEXT, 40, &mut whole);
        for stride in 1..40 {
            let (mut markdown, mut streamed) = (MarkdownStream::default(), Vec::new());
            for (end, _) in TEXT.char_indices().step_by(stride) {
                markdown.advance(&TEXT[..end], 40, &mut streamed);
            }
            assert!(streamed.len() > whole.len() / 2, "little committed with stride {stride}");
            markdown.finish(TEXT, 40, &mut streamed);
            assert_eq!(lines(&streamed, 40), lines(&whole, 40), "stride {stride}");
        }
    }

    fn plain(rows: &[Row]) -> String {
        lines(rows, 200).iter().map(|line| format!("{line}\n")).collect()
    }

    #[test]
    fn a_resize_neither_loses_nor_repeats_a_row() {
        let items: String = (0..12).map(|n| format!("- item{n}.\n")).collect();
        let text = format!("| a | b |\n|-|-|\n| 1 | {} |\n\n{items}", "word ".repeat(25));
        for (from, to) in [(40, 160), (160, 40)] {
            let (mut markdown, mut rows) = (MarkdownStream::default(), Vec::new());
            markdown.advance(&text[..text.len() - 30], from, &mut rows);
            markdown.finish(&text, to, &mut rows);
            assert!(plain(&rows).ends_with(&items) && plain(&rows).matches("item").count() == 12, "{}", plain(&rows));
        }
    }

    #[test]
    fn text_that_only_looks_like_markup_is_kept() {
        for text in ["[ERROR]: timeout", "see __init__.py", "2*3*4", "Vec<String>"] {
            let mut rows = Vec::new();
            MarkdownStream::default().finish(text, 80, &mut rows);
            assert_eq!(plain(&rows).trim(), text);
        }
        let mut rows = Vec::new();
        MarkdownStream::default().finish("| a | b |\n|-|-|\n| `x || y` | logical or |", 80, &mut rows);
        assert!(plain(&rows).contains("y` | logical or"), "{}", plain(&rows));
    }

    #[test]
    fn no_line_is_wider_than_the_screen() {
        for width in 12..60 {
            let mut rows = Vec::new();
            MarkdownStream::default().finish(&format!("{TEXT} {}", "語a".repeat(50)), width, &mut rows);
            assert!(lines(&rows, width).iter().all(|line| line.width() <= width), "width {width}");
        }
    }
}
