//! Turns Markdown into rows.

use std::ops::Range;

use pulldown_cmark::{Alignment, CodeBlockKind, CowStr, Event, Options, Parser, Tag, TagEnd, TextMergeWithOffset};
use ratatui::style::Style;
use ratatui::text::Span;

use super::highlight::Highlighter;
use super::table::{self, Cell};
use crate::row::{Row, Wrap};
use crate::theme::{ACCENT, BOLD, DIM, ITALIC, PLAIN};
use crate::untrusted::stripped;

const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
/// Deeper lists and quotes are not indented further.
const MAX_INDENTS: usize = 8;

#[derive(Default)]
pub(super) struct Rendered {
    /// Each block begins with a blank row.
    pub(super) rows: Vec<Row>,
    /// Where each top-level block begins, in the source and in `rows`.
    pub(super) blocks: Vec<(usize, usize)>,
    /// The rows of the last table.
    pub(super) table: Range<usize>,
}

pub(super) fn render(source: &str, width: usize, highlighter: &mut Highlighter) -> Rendered {
    let mut writer = Writer { source, width, ..Writer::default() };
    let (mut depth, mut read) = (0, 0);
    // Merged, because the parser would cut an escape sequence in two at its bracket.
    for (event, range) in TextMergeWithOffset::new(Parser::new_ext(source, OPTIONS).into_offset_iter()) {
        if depth == 0 {
            let line_start = source[..range.start].rfind('\n').map_or(0, |at| at + 1);
            writer.show_skipped(read..line_start);
            writer.begin_block(line_start);
            read = range.end;
        }
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
        writer.handle(event, range, highlighter);
    }
    writer.show_skipped(read..source.len());
    writer.out
}

enum Indent {
    Quote,
    /// A list item, whose mark is shown once.
    Item {
        mark: String,
        is_shown: bool,
    },
}

#[derive(Default)]
struct Writer<'a> {
    source: &'a str,
    out: Rendered,
    width: usize,
    line: Vec<Span<'static>>,
    styles: Vec<Style>,
    indents: Vec<Indent>,
    /// The next number of each open list that has numbers.
    lists: Vec<Option<u64>>,
    links: Vec<CowStr<'a>>,
    /// The language and the text so far.
    code: Option<(String, String)>,
    table: (Vec<Alignment>, Vec<Vec<Cell>>),
    /// Where the last cell ended in the source.
    cell_end: usize,
    /// A paragraph has ended, so another in the same item or quote stands apart.
    needs_gap: bool,
}

impl<'a> Writer<'a> {
    fn begin_block(&mut self, start: usize) {
        self.out.blocks.push((start, self.out.rows.len()));
        self.out.rows.push(Row::default());
        self.needs_gap = false;
    }

    /// Shows what the parser skips between blocks: links' definitions, and lines that look like them.
    fn show_skipped(&mut self, range: Range<usize>) {
        let text = self.source.get(range.clone()).unwrap_or_default();
        if !text.trim().is_empty() {
            self.begin_block(range.start);
            stripped(text.trim()).lines().for_each(|line| self.push(Row::new(line, PLAIN)));
        }
    }

    /// The marks of `__init__` and `2*3*4` are part of the text.
    fn false_emphasis(&self, range: &Range<usize>, is_strong: bool) -> Option<&'a str> {
        let mark = self.source.get(range.start..range.start + 1 + usize::from(is_strong))?;
        (mark == "__" || self.source[..range.start].ends_with(|c: char| c.is_ascii_alphanumeric())).then_some(mark)
    }

    fn handle(&mut self, event: Event<'a>, range: Range<usize>, highlighter: &mut Highlighter) {
        let is_strong = matches!(event, Event::Start(Tag::Strong) | Event::End(TagEnd::Strong));
        match event {
            Event::Start(Tag::Emphasis | Tag::Strong) | Event::End(TagEnd::Emphasis | TagEnd::Strong)
                if let Some(mark) = self.false_emphasis(&range, is_strong) =>
            {
                self.write(mark, PLAIN)
            }
            Event::End(TagEnd::TableCell) => {
                self.cell_end = range.end;
                let cell = std::mem::take(&mut self.line);
                self.table.1.last_mut().into_iter().for_each(|record| record.push(cell.clone()));
            }
            // The parser drops the cells that an unescaped `|` has pushed past the last column.
            Event::End(TagEnd::TableRow) => {
                let surplus =
                    self.source.get(self.cell_end..range.end).unwrap_or_default().trim_end().trim_end_matches('|');
                let last = self.table.1.last_mut().and_then(|record| record.last_mut()).filter(|_| !surplus.is_empty());
                last.into_iter().for_each(|cell| cell.push(Span::raw(stripped(surplus.trim_end()))));
            }
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag, highlighter),
            Event::Text(text) => match &mut self.code {
                Some((_, code)) => *code += &stripped(&text),
                None => self.write(&text, PLAIN),
            },
            Event::Code(text) => self.write(&text, ACCENT),
            Event::InlineHtml(text) | Event::InlineMath(text) | Event::DisplayMath(text) => self.write(&text, PLAIN),
            Event::FootnoteReference(text) => self.write(&text, DIM),
            Event::Html(text) => self.push(Row::new(stripped(text.trim_end()), PLAIN)),
            // Models use single newlines as line breaks, so soft breaks are kept.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => self.push(Row::new("───", DIM)),
            Event::TaskListMarker(is_done) => self.write(if is_done { "[x] " } else { "[ ] " }, DIM),
        }
    }

    fn start(&mut self, tag: Tag<'a>) {
        match tag {
            Tag::Paragraph if self.needs_gap => self.push(Row::default()),
            Tag::Heading { level, .. } => {
                self.end_line();
                self.styles.push(BOLD);
                self.write(&("#".repeat(level as usize) + " "), PLAIN);
            }
            Tag::BlockQuote(_) => {
                self.end_line();
                self.indents.push(Indent::Quote);
            }
            Tag::CodeBlock(kind) => {
                self.end_line();
                let info = if let CodeBlockKind::Fenced(info) = kind { stripped(&info) } else { String::new() };
                let language = info.split([' ', ',']).next().unwrap_or_default().to_lowercase();
                self.code = Some((language, String::new()));
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                let mark = number.map_or("- ".into(), |number| format!("{number}. "));
                self.indents.push(Indent::Item { mark, is_shown: false });
                self.needs_gap = false;
            }
            Tag::Table(alignments) => {
                self.end_line();
                self.table = (alignments, Vec::new());
            }
            Tag::TableHead => {
                self.styles.push(BOLD);
                self.table.1.push(Vec::new());
            }
            Tag::TableRow => self.table.1.push(Vec::new()),
            Tag::Emphasis => self.styles.push(ITALIC),
            Tag::Strong => self.styles.push(BOLD),
            Tag::Strikethrough => self.styles.push(PLAIN.crossed_out()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.styles.push(PLAIN.underlined());
                self.links.push(dest_url);
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, highlighter: &mut Highlighter) {
        match tag {
            TagEnd::Paragraph => {
                self.end_line();
                self.needs_gap = true;
            }
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.end_line();
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                if matches!(self.indents.last(), Some(Indent::Item { is_shown: false, .. })) {
                    self.push(Row::default());
                }
                self.indents.pop();
            }
            TagEnd::CodeBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                self.push(Row::new(format!("```{language}"), DIM));
                for line in highlighter.lines(&language, &code) {
                    self.push(Row::of(line).wrapped(Wrap::Anywhere));
                }
                self.push(Row::new("```", DIM));
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Table => {
                let (start, width) = (self.out.rows.len(), self.width.saturating_sub(3 * self.indents.len()));
                table::rows(&self.table.1, &self.table.0, width).into_iter().for_each(|row| self.push(row));
                self.out.table = start..self.out.rows.len();
            }
            TagEnd::TableHead | TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => drop(self.styles.pop()),
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                // The address is always shown, so that a link cannot pass for another.
                if let Some(url) = self.links.pop().filter(|url| self.line.last().is_none_or(|it| *it.content != **url))
                {
                    self.write(&format!(" ({url})"), DIM);
                }
            }
            _ => {}
        }
    }

    fn write(&mut self, text: &str, style: Style) {
        self.line.push(Span::styled(stripped(text), self.styles.iter().fold(style, |all, outer| all.patch(*outer))));
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let row = Row::of(std::mem::take(&mut self.line));
            self.push(row);
        }
    }

    fn push(&mut self, mut row: Row) {
        let depth = self.indents.len();
        for (level, indent) in self.indents.iter_mut().enumerate().rev() {
            // Past the limit, only the outer indents and the innermost one are drawn.
            let is_drawn = level + 1 < MAX_INDENTS || level + 1 == depth;
            row = match indent {
                Indent::Item { is_shown, .. } if !is_drawn => {
                    *is_shown = true;
                    row
                }
                Indent::Quote if !is_drawn => row,
                Indent::Quote => row.with_gutter("│ "),
                Indent::Item { mark, is_shown: true } => row.prefixed(" ".repeat(mark.len()), PLAIN),
                Indent::Item { mark, is_shown } => {
                    *is_shown = true;
                    row.prefixed(mark.clone(), DIM)
                }
            };
        }
        self.needs_gap = false;
        self.out.rows.push(row);
    }
}
