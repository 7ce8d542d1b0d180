//! Keeps the terminal from acting on control codes in text from a model, a file or a command.

/// Makes control codes and direction overrides visible, so that nothing can hide from whoever approves it.
pub fn escape_controls(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_hidden_control(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// Removes the same characters, for text that nobody approves. Of a line redrawn with `\r`, the last version is kept.
pub(crate) fn stripped(text: &str) -> String {
    // Line by line, so that an unfinished escape sequence cannot swallow the rest.
    let strip = |line: &str| {
        let last = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
        anstream::adapter::strip_str(last).flat_map(str::chars).filter(|c| !is_hidden_control(*c)).collect::<String>()
    };
    text.split('\n').map(strip).collect::<Vec<_>>().join("\n")
}

fn is_hidden_control(c: char) -> bool {
    matches!(c, '\u{200b}' | '\u{2060}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || (c.is_control() && !matches!(c, '\n' | '\t'))
}
