//! Reads one word, with its quotes, escapes and wildcards.

use super::scanner::{Scanner, is_delimiter};
use super::word::{Spread, Word};
use super::{Read, Unreadable, require};

impl Scanner<'_> {
    pub(super) fn required_word(&mut self) -> Read<Word> {
        self.word()?.ok_or(Unreadable)
    }

    /// The next word, unless an operator or the end of the line comes first.
    pub(super) fn word(&mut self) -> Read<Option<Word>> {
        self.skip_blanks();
        let mut word = Word::default();
        let mut first_brace = None;
        let mut lists_choices = false;
        while let Some(next) = self.peek() {
            let start = self.rest;
            if self.eat("<(") || self.eat(">(") {
                self.substitution()?;
                word.push_unknown(self.since(start), Spread::One);
            } else if next == '(' && word.bare().len() == word.text.len() && word.text.ends_with('=') {
                require(word.is_assignment())?;
                self.nested(Self::array)?;
                word.holds_array = true;
                word.push_unknown(self.since(start), Spread::One);
            } else if is_delimiter(next) {
                break;
            } else if !(self.expansion(&mut word, false)? || self.quotation(&mut word)?) {
                let at = word.text.len();
                match next {
                    '*' | '?' | '[' => word.mark_unknown(at, Spread::Alike),
                    '{' => first_brace = first_brace.or(Some(at)),
                    ',' | '.' if first_brace.is_some() => lists_choices |= next == ',' || word.text.ends_with('.'),
                    '}' if lists_choices => word.mark_unknown(first_brace.unwrap_or(at), Spread::Alike),
                    _ => {}
                }
                word.push(self.next()?);
                if word.bare_bytes == at && !word.quoted {
                    word.bare_bytes = word.text.len();
                }
            }
        }
        if word.hides_code() {
            self.reading.opaque(&word.text)?;
        }
        Ok(match word.text.as_str() {
            "" if !word.quoted => None,
            "[" if !word.quoted => Some(Word::exact("[")),
            _ => Some(word),
        })
    }

    fn array(&mut self) -> Read {
        require(self.eat("(") && self.pending.is_empty())?;
        loop {
            self.skip_lines()?;
            if self.eat(")") {
                return Ok(());
            }
            // A subscript is arithmetic, with its own idea of quotes and comments.
            if self.eat("[") {
                self.arithmetic("]")?;
                require(self.peek() == Some('='))?;
            }
            // Bash does not stop at this error. It goes on with the next line, even in the middle of a quotation.
            require(!self.required_word()?.holds_array)?;
        }
    }

    /// Reads an escape or a quoted part, if one is next.
    fn quotation(&mut self, word: &mut Word) -> Read<bool> {
        match self.eat_any(&["\\", "'", "\"", "$\"", "$'"]) {
            None => return Ok(false),
            Some("\\") => word.push(self.next_verbatim()?),
            Some("'") => self.verbatim_until('\'')?.chars().for_each(|character| word.push(character)),
            Some("\"") => self.double_quoted(word)?,
            Some("$\"") => self.require_bash().and_then(|()| self.double_quoted(word))?,
            Some(_) => self.c_string(word)?,
        }
        word.quoted = true;
        Ok(true)
    }

    pub(super) fn double_quoted(&mut self, word: &mut Word) -> Read {
        while !self.eat("\"") {
            self.quoted_piece(word)?;
        }
        Ok(())
    }

    /// Reads to the end as the body of a here-document, where only escapes and expansions count.
    pub(super) fn expanding_text(&mut self) -> Read {
        let mut body = Word::default();
        while self.peek().is_some() {
            self.quoted_piece(&mut body)?;
        }
        Ok(())
    }

    fn quoted_piece(&mut self, word: &mut Word) -> Read {
        if !self.expansion(word, true)? {
            let character = self.next()?;
            let escapes = character == '\\' && self.rest.starts_with(['$', '`', '"', '\\']);
            word.push(if escapes { self.next_verbatim()? } else { character });
        }
        Ok(())
    }

    /// The rest of `$'...'`. A character given by its number is left unknown.
    pub(super) fn c_string(&mut self, word: &mut Word) -> Read {
        self.require_bash()?;
        loop {
            match self.next_verbatim()? {
                '\'' => return Ok(()),
                '\\' => match self.next_verbatim()? {
                    'n' => word.push('\n'),
                    'r' => word.push('\r'),
                    't' => word.push('\t'),
                    same @ ('\\' | '\'' | '"') => word.push(same),
                    other => word.push_unknown(&format!("\\{other}"), Spread::One),
                },
                character => word.push(character),
            }
        }
    }
}
