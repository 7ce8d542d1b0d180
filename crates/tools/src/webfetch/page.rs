//! Turns a response's body into text for the model.

use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::node::Node;
use serde::Deserialize;

use crate::ToolError;

/// Parsing takes time with the square of the nesting, which only the number of tags can bound beforehand.
const MAX_TAGS: usize = 100_000;
/// The converter recurses, so a deeper page is given as plain text.
const MAX_DEPTH: usize = 128;
/// How far into a body its kind and its encoding show.
const SNIFFED_BYTES: usize = 1024;
const UNSEEN_TAGS: [&str; 6] = ["script", "style", "noscript", "template", "svg", "iframe"];
const INLINE_TAGS: [&str; 12] = ["a", "b", "code", "em", "i", "kbd", "mark", "small", "span", "strong", "sub", "sup"];

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    #[default]
    Markdown,
    Text,
    Html,
}

impl Format {
    pub(super) fn accept_header(self) -> &'static str {
        match self {
            Self::Markdown => "text/markdown, text/html;q=0.9, */*;q=0.8",
            Self::Text => "text/plain, text/html;q=0.9, */*;q=0.8",
            Self::Html => "text/html, */*;q=0.8",
        }
    }
}

/// `content_type` is in lower case. Blocks.
pub(super) fn text_of(body: &[u8], content_type: &str, format: Format) -> Result<String, ToolError> {
    let head = String::from_utf8_lossy(&body[..body.len().min(SNIFFED_BYTES)]).to_ascii_lowercase();
    let is_html = ["text/html", "application/xhtml+xml"].iter().any(|kind| content_type.starts_with(kind))
        || (content_type.is_empty() && head.contains("<html"));
    let encoding = charset_in(content_type).or_else(|| charset_in(&head).filter(|_| is_html));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(body);
    if text.chars().take(SNIFFED_BYTES).any(|c| c == '\0') {
        return Err(ToolError::new(format!("It is not text ({content_type:.100}). Download it with a command.")));
    }
    if !is_html || format == Format::Html {
        return Ok(text.into_owned());
    }
    let end = text.match_indices('<').nth(MAX_TAGS).map(|(at, _)| at);
    let converter = HtmlToMarkdown::builder().skip_tags(UNSEEN_TAGS.into()).build();
    let tree = converter.html_to_tree(&text[..end.unwrap_or(text.len())])?;
    let (plain, depth) = flatten(tree.root());
    let text = if format == Format::Text || depth > MAX_DEPTH { plain } else { converter.convert(&tree)? };
    Ok(if end.is_some() { format!("(Only the first {MAX_TAGS} tags were read.)\n{text}") } else { text })
}

fn charset_in(text: &str) -> Option<&'static Encoding> {
    let (_, rest) = text.split_once("charset=")?;
    let label = rest.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ' ', '/', '>']).next()?;
    Encoding::for_label(label.as_bytes())
}

/// The words of a page, a block to a line, and how deep its elements nest.
fn flatten(root: Node<'_>) -> (String, usize) {
    let (mut text, mut deepest) = (String::new(), 0);
    // Each node, its depth, and whether its parent is shown. `None` is the end of a block.
    let mut pending = vec![Some((root, 0, true))];
    while let Some(next) = pending.pop() {
        let Some((node, depth, is_parent_shown)) = next else {
            text.push('\n');
            continue;
        };
        deepest = depth.max(deepest);
        let is_shown = is_parent_shown && !node.tag_name().is_some_and(|tag| UNSEEN_TAGS.contains(&tag));
        if let Some(words) = node.text().filter(|_| is_shown) {
            text += &words;
        }
        pending.extend(node.next_sibling().map(|sibling| Some((sibling, depth, is_parent_shown))));
        if node.tag_name().is_some_and(|tag| !INLINE_TAGS.contains(&tag)) {
            text.push('\n');
            pending.push(None);
        }
        pending.extend(node.first_child().map(|child| Some((child, depth + 1, is_shown))));
    }
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    (lines.join("\n"), deepest)
}
