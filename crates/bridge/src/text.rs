//! Tracks the text that the host has of one channel. The protocol cannot take text back,
//! so a retry sends only what is new.

#[derive(Default)]
pub(crate) struct TextCursor {
    /// What the host has of the current step.
    sent: String,
    /// How far the current attempt has come.
    written_bytes: usize,
    /// An earlier reply has been sent, so the next text starts with a blank line.
    needs_gap: bool,
}

impl TextCursor {
    /// Returns what to send for more text of the current attempt.
    pub(crate) fn push(&mut self, new: &str) -> String {
        let (before, repeated) = self.sent.split_at(self.written_bytes);
        self.written_bytes += new.len();
        let fresh = match new.strip_prefix(repeated) {
            _ if repeated.starts_with(new) => return String::new(),
            Some(rest) => rest.to_owned(),
            None => {
                self.needs_gap = true;
                let whole = format!("{before}{new}");
                self.sent.clear();
                whole
            }
        };
        self.sent += &fresh;
        if std::mem::take(&mut self.needs_gap) { format!("\n\n{fresh}") } else { fresh }
    }

    pub(crate) fn next_attempt(&mut self) {
        self.written_bytes = 0;
    }

    /// Returns what to send if the reply turns out to be only the beginning of a withdrawn one.
    pub(crate) fn finish(&mut self) -> String {
        let is_shorter = (1..self.sent.len()).contains(&self.written_bytes);
        let again = if is_shorter { format!("\n\n{}", &self.sent[..self.written_bytes]) } else { String::new() };
        *self = Self { needs_gap: self.needs_gap || !self.sent.is_empty(), ..Self::default() };
        again
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_repeats_no_text_and_a_different_one_follows_whole() {
        for (second_attempt, wanted) in
            [(["é", "ab c"], " c"), (["é", "xy"], "\n\néxy"), (["x", "y"], "\n\nxy"), (["é", "a"], "\n\néa")]
        {
            let mut cursor = TextCursor::default();
            assert_eq!(cursor.push("éab"), "éab");
            cursor.next_attempt();
            assert_eq!(second_attempt.map(|text| cursor.push(text)).concat() + &cursor.finish(), wanted);
        }
    }
}
