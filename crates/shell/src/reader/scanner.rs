//! A position in a script, and the steps that move it: characters, blanks, line ends and here-documents.

use std::mem;

use super::word::Word;
use super::{Read, Reading, Unreadable, require};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Bash,
    /// A shell that may give bash's extensions another meaning: to dash, `((rm x))` is a command.
    Posix,
}

/// A here-document whose body begins after the next line end.
pub(super) struct HereDocument {
    pub(super) delimiter: Word,
    pub(super) strips_tabs: bool,
}

pub(super) struct Scanner<'a> {
    /// What is yet to be read. Assigning an earlier value goes back.
    pub(super) rest: &'a str,
    pub(super) dialect: Dialect,
    pub(super) reading: &'a mut Reading,
    pub(super) pending: Vec<HereDocument>,
    pub(super) in_substitution: bool,
}

/// Whether the character ends an unquoted word.
pub(super) fn is_delimiter(character: char) -> bool {
    " \t\n;&|()<>".contains(character)
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str, dialect: Dialect, reading: &'a mut Reading) -> Read<Self> {
        reading.spend(text.len())?;
        Ok(Self { rest: text, dialect, reading, pending: Vec::new(), in_substitution: false })
    }

    /// The next character. A line continuation vanishes, even from the middle of an operator.
    pub(super) fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches("\\\n");
        self.rest.chars().next()
    }

    pub(super) fn next(&mut self) -> Read<char> {
        self.peek();
        self.next_verbatim()
    }

    pub(super) fn next_verbatim(&mut self) -> Read<char> {
        let character = self.rest.chars().next().ok_or(Unreadable)?;
        self.rest = &self.rest[character.len_utf8()..];
        Ok(character)
    }

    /// Moves on only if `step` succeeds.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> bool) -> bool {
        self.peek();
        let before = self.rest;
        let succeeded = step(self);
        if !succeeded {
            self.rest = before;
        }
        succeeded
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        self.attempt(|scanner| text.chars().all(|wanted| scanner.next().is_ok_and(|found| found == wanted)))
    }

    pub(super) fn eat_any<'t>(&mut self, texts: &[&'t str]) -> Option<&'t str> {
        texts.iter().copied().find(|text| self.eat(text))
    }

    /// Takes an operator, or a reserved word if it stands alone.
    pub(super) fn token(&mut self, token: &str) -> bool {
        let is_operator = token.starts_with(is_delimiter);
        self.attempt(|scanner| scanner.eat(token) && (is_operator || scanner.peek().is_none_or(is_delimiter)))
    }

    pub(super) fn any_token<'t>(&mut self, tokens: &[&'t str]) -> Option<&'t str> {
        tokens.iter().copied().find(|token| self.token(token))
    }

    pub(super) fn eat_while(&mut self, wanted: impl Fn(char) -> bool) -> bool {
        let mut any = false;
        while self.attempt(|scanner| scanner.next().is_ok_and(&wanted)) {
            any = true;
        }
        any
    }

    /// The text up to `end`, untouched. Takes `end` too.
    pub(super) fn verbatim_until(&mut self, end: char) -> Read<&'a str> {
        let (text, rest) = self.rest.split_once(end).ok_or(Unreadable)?;
        self.rest = rest;
        Ok(text)
    }

    /// What has been read since `rest` had this value.
    pub(super) fn since(&self, earlier: &'a str) -> &'a str {
        &earlier[..earlier.len() - self.rest.len()]
    }

    /// Skips blanks and a comment.
    pub(super) fn skip_blanks(&mut self) {
        self.eat_while(|character| character == ' ' || character == '\t');
        if self.peek() == Some('#') {
            self.rest = self.rest.trim_start_matches(|character| character != '\n');
        }
    }

    /// Skips blanks, comments and line ends, and reads the here-documents that those begin.
    pub(super) fn skip_lines(&mut self) -> Read {
        self.skip_blanks();
        while self.eat("\n") {
            mem::take(&mut self.pending).iter().try_for_each(|document| self.here_document(document))?;
            self.skip_blanks();
        }
        Ok(())
    }

    pub(super) fn require_bash(&self) -> Read {
        require(self.dialect == Dialect::Bash)
    }

    pub(super) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        self.reading.descend()?;
        let value = read(self)?;
        self.reading.depth -= 1;
        Ok(value)
    }

    fn here_document(&mut self, document: &HereDocument) -> Read {
        let (delimiter, expands) = (&document.delimiter.text, !document.delimiter.quoted);
        let mut body = String::new();
        loop {
            let line = self.body_line(expands)?;
            let line = if document.strips_tabs { line.trim_start_matches('\t') } else { &line };
            if line == delimiter {
                break;
            }
            // Some versions end both the document and the substitution at `EOF)`.
            require(!(self.in_substitution && line.starts_with(delimiter) && line.contains(')')))?;
            body.extend([line, "\n"]);
        }
        if expands { Scanner::new(&body, self.dialect, self.reading)?.expanding_text() } else { Ok(()) }
    }

    fn body_line(&mut self, joins_continuations: bool) -> Read<String> {
        require(!self.rest.is_empty())?;
        let mut line = String::new();
        loop {
            let (part, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            self.rest = rest;
            line.push_str(part);
            let backslashes = part.len() - part.trim_end_matches('\\').len();
            if !joins_continuations || backslashes % 2 == 0 {
                return Ok(line);
            }
            // Only bash is known to look for the delimiter in the joined line.
            self.require_bash()?;
            line.pop();
        }
    }
}
