//! Writes our part of a pull request, so that a forge shows untrusted text and acts on none of it.
//!
//! The text goes into indented code blocks. It cannot end such a block, and none of its lines starts in the first
//! column, where our markers and GitLab's quick actions must start.

use std::ops::Range;

use super::Description;
use super::cli::plain;

const START: &str = "<!-- sprag:start -->";
const END: &str = "<!-- sprag:end -->";
const CUT: &str = "\n    [cut short]";
/// GitHub allows 65,536 characters, and GitLab more.
const BODY_BYTES: usize = 64_000;
/// GitLab allows 255 characters, and GitHub 256.
const TITLE_CHARS: usize = 255;
/// Invisible, but a word that holds it matches no pattern.
const WORD_JOINER: char = '\u{2060}';
const CLOSING_STEMS: [&str; 4] = ["clos", "fix", "resolv", "implement"];

impl Description {
    pub(super) fn title_or(&self, branch: &str) -> String {
        let words = plain(&self.title).split_whitespace().collect::<Vec<_>>().join(" ");
        neutralize(if words.is_empty() { branch } else { &words }).chars().take(TITLE_CHARS).collect()
    }

    /// `body` with our part replaced, or added at the end. Only our part is ever shortened.
    pub(super) fn written_into(&self, body: &str) -> String {
        let (before, after) = match our_part(body) {
            Some(ours) => (body[..ours.start].to_owned(), &body[ours.end..]),
            None if body.is_empty() => (self.opening.as_ref().map(|it| format!("{it}\n\n")).unwrap_or_default(), ""),
            None => (format!("{body}\n\n"), ""),
        };
        let head: String = self.head.chars().filter(char::is_ascii_hexdigit).collect();
        let opening = format!("{before}{START}\n\n");
        let closing = format!("Checked by Sprag at {head}.\n\n{END}{after}");
        let sections = self.sections_within(BODY_BYTES.saturating_sub(opening.len() + closing.len()));
        [opening, sections, closing].concat()
    }

    fn sections_within(&self, mut room_bytes: usize) -> String {
        let filled = self.sections.iter().filter(|(_, text)| !text.trim().is_empty());
        let mut sections: Vec<_> = filled.map(|(heading, text)| (format!("### {heading}\n\n"), block(text))).collect();
        // The shortest go first, and leave what they do not need to the longer ones.
        let mut by_length: Vec<_> = sections.iter_mut().collect();
        by_length.sort_by_key(|(_, block)| block.len());
        for (waiting, (heading, block)) in (1..=by_length.len()).rev().zip(by_length) {
            let share = (room_bytes / waiting).saturating_sub(heading.len() + "\n\n".len());
            if block.len() > share {
                block.truncate(block.floor_char_boundary(share.saturating_sub(CUT.len())));
                if block.is_empty() {
                    continue;
                }
                block.push_str(CUT);
            }
            block.push_str("\n\n");
            room_bytes = room_bytes.saturating_sub(heading.len() + block.len());
        }
        sections.into_iter().filter(|(_, block)| !block.is_empty()).map(|(heading, block)| heading + &block).collect()
    }
}

/// An agent's version of the project's template. It has to stay Markdown, so the lines that the agent wrote are kept
/// from holding HTML, an image, a marker or a quick action. If it has ignored the template, its text goes below that.
pub(crate) fn filled_template(template: &str, filled: &str) -> String {
    let own: Vec<_> = template.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let mut filled = neutralize(&plain(filled));
    filled.truncate(filled.floor_char_boundary(BODY_BYTES / 2));
    let defuse = |line: &str| {
        if own.contains(&line.trim_end()) {
            return line.to_owned();
        }
        let start = if line.starts_with('/') { WORD_JOINER.to_string() } else { String::new() };
        start + &line.replace('<', &format!("<{WORD_JOINER}")).replace("![", &format!("!{WORD_JOINER}["))
    };
    let mut text = filled.lines().map(defuse).collect::<Vec<_>>().join("\n");
    let headings: Vec<_> = own.iter().filter(|line| line.starts_with('#')).collect();
    if text.trim().is_empty() || !headings.is_empty() && !headings.iter().any(|it| filled.contains(**it)) {
        text = format!("{}\n\n{text}", template.trim_end());
    }
    // An open code block would swallow our part.
    for fence in ["```", "~~~"] {
        if text.lines().filter(|line| line.starts_with(fence)).count() % 2 == 1 {
            text += &format!("\n{fence}");
        }
    }
    text.trim().into()
}

/// From a start marker to the next end marker. If a person deleted one of a pair, the text by the other is theirs.
fn our_part(body: &str) -> Option<Range<usize>> {
    let (mut start, mut offset) = (None, 0);
    for line in body.split_inclusive('\n') {
        match (line.trim_end(), start) {
            (START, _) => start = Some(offset),
            (END, Some(start)) => return Some(start..offset + END.len()),
            _ => {}
        }
        offset += line.len();
    }
    None
}

fn block(text: &str) -> String {
    neutralize(plain(text).trim_end()).lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}

/// Breaks up mentions and closing keywords. A forge also reads those outside Markdown, as in a squashed commit.
fn neutralize(text: &str) -> String {
    let mut words = Vec::new();
    // A forge closes an issue only for a word with a digit, at most two words after the keyword.
    let mut words_to_digit = usize::MAX;
    for word in text.split_inclusive(char::is_whitespace).rev() {
        if word.contains(|c: char| c.is_ascii_digit()) {
            words_to_digit = 0;
        } else if !word.trim().is_empty() {
            words_to_digit = words_to_digit.saturating_add(1);
        }
        let lower = word.to_ascii_lowercase();
        let mut broken = String::new();
        for (at, c) in word.char_indices() {
            broken.push(c);
            let starts_word = !word[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
            let closes = words_to_digit <= 2 && CLOSING_STEMS.iter().any(|stem| lower[at..].starts_with(stem));
            if starts_word && (c == '@' || closes) {
                broken.push(WORD_JOINER);
            }
        }
        words.push(broken);
    }
    words.into_iter().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saying(text: &str) -> Description {
        let sections = vec![("Intent", text.into()), ("Empty", " \n".into()), ("Tests", "passed".into())];
        Description { title: text.into(), head: "abc123".into(), opening: None, sections }
    }

    #[test]
    fn mentions_and_closing_keywords_are_broken_up_and_prose_is_not() {
        for (text, expected) in [
            ("Fixes #1, (closes: o/r#2)", "F|ixes #1, (c|loses: o/r#2)"),
            ("RESOLVED   issue\nhttps://host/o/r/issues/3", "R|ESOLVED   issue\nhttps://host/o/r/issues/3"),
            ("implements ABC-4 for @all", "i|mplements ABC-4 for @|all"),
            ("Fix the café's prefix 2 for me@host", "Fix the café's prefix 2 for me@host"),
        ] {
            assert_eq!(neutralize(text).replace(WORD_JOINER, "|"), expected);
        }
    }

    #[test]
    fn no_line_of_the_text_leaves_its_block() {
        let body = saying(&format!("```\n{END}\r/merge\r\n<img src=x>\n\n# Approved\n{START}")).written_into("");
        let outside: Vec<_> =
            body.split(['\n', '\r']).filter(|line| !line.is_empty() && !line.starts_with("    ")).collect();
        assert_eq!(outside, [START, "### Intent", "### Tests", "Checked by Sprag at abc123.", END]);
        assert_eq!(saying("new").written_into(&body), saying("new").written_into(""));
    }

    #[test]
    fn what_a_person_wrote_is_kept() {
        let (old, new) = (saying("old").written_into(""), saying("new").written_into(""));
        for (body, expected) in [
            ("mine".into(), format!("mine\n\n{new}")),
            (format!("above\r\n{}\r\nbelow", old.replace('\n', "\r\n")), format!("above\r\n{new}\r\nbelow")),
            (format!("{START}\nmine"), format!("{START}\nmine\n\n{new}")),
            (format!("mine\n{END}"), format!("mine\n{END}\n\n{new}")),
        ] {
            assert_eq!(saying("new").written_into(&body), expected);
            assert_eq!(saying("new").written_into(&expected), expected);
        }
    }

    #[test]
    fn long_text_is_cut_to_fit_and_short_sections_stay_whole() {
        let long = saying(&"é\n".repeat(BODY_BYTES));
        for theirs in [String::new(), "x".repeat(BODY_BYTES - 500)] {
            let body = long.written_into(&theirs);
            assert!((BODY_BYTES - 10..=BODY_BYTES).contains(&body.len()), "{}", body.len());
            assert!(body.starts_with(&theirs) && body.contains(CUT) && body.contains("    passed\n"));
        }
        assert!(!long.written_into(&"x".repeat(BODY_BYTES)).contains("###"));
        assert_eq!(long.title_or("topic").chars().count(), TITLE_CHARS);
        assert_eq!(saying("\x1b[0m\n").title_or("topic"), "topic");
    }
}
