//! Words: their quoting, and how much of each is known before the script runs.

use super::scanner::{Scanner, is_delimiter};
use super::{Read, Unreadable, require};

/// Variables whose values bash runs, or that change what a command's name means.
const CODE_VARIABLES: &[&str] = &["PS4=", "PS4+=", "BASH_ENV=", "BASH_FUNC_", "BASH_ALIASES", "BASH_CMDS"];

/// How many words one word can become.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Spread {
    #[default]
    One,
    /// Several that begin alike, as from `src/*`.
    Alike,
    Any,
}

#[derive(Clone, Default)]
pub(super) struct Word {
    /// Without quotes, and with expansions as they were written.
    pub(super) text: String,
    /// Where the first part begins that is known only at run time.
    unknown_from: Option<usize>,
    pub(super) spread: Spread,
    pub(super) quoted: bool,
    holds_array: bool,
    /// How much of the beginning was written without quotes or expansions.
    bare_bytes: usize,
    /// The text without its expansions.
    literal: String,
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_character)
}

impl Word {
    pub(super) fn exact(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(super) fn is_known(&self) -> bool {
        self.unknown_from.is_none()
    }

    /// The beginning that is known before the script runs.
    pub(super) fn stem(&self) -> &str {
        &self.text[..self.unknown_from.unwrap_or(self.text.len())]
    }

    pub(super) fn mark_unknown(&mut self, from: usize, spread: Spread) {
        self.unknown_from = Some(from.min(self.stem().len()));
        self.spread = self.spread.max(spread);
    }

    /// Whether what is not known of it could turn out to be an option.
    pub(super) fn may_hide_an_option(&self) -> bool {
        !self.is_known() && (self.spread == Spread::Any || self.stem().chars().next().is_none_or(|first| first == '-'))
    }

    pub(super) fn begins_with_home(&self) -> bool {
        self.bare().starts_with('~')
    }

    pub(super) fn is_assignment(&self) -> bool {
        self.bare().split_once('=').is_some_and(|(name, _)| is_name(name.strip_suffix('+').unwrap_or(name)))
    }

    /// Whether it belongs to a redirection that follows at once, as in `2>log` or `{fd}>log`.
    pub(super) fn names_a_descriptor(&self) -> bool {
        let variable = self.text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let is_number = self.text.starts_with(|first: char| first.is_ascii_digit()) && self.text.parse::<i32>().is_ok();
        !self.quoted && (is_number || variable.is_some_and(is_name))
    }

    pub(super) fn push(&mut self, character: char) {
        self.text.push(character);
        self.literal.push(character);
    }

    pub(super) fn push_unknown(&mut self, source: &str, spread: Spread) {
        self.mark_unknown(self.text.len(), spread);
        self.text.push_str(source);
    }

    fn bare(&self) -> &str {
        &self.text[..self.bare_bytes]
    }

    /// Whether bash may yet run something that is quoted here. It expands the subscript of `'a[$(rm x)]'` wherever
    /// that serves as a number or a name, and the elements of `declare -a 'a=($(rm x))'`.
    fn hides_code(&self) -> bool {
        let substitutes = |text: &str| text.contains("$(") || text.contains('`');
        let in_subscript = self.literal.split(']').any(|part| {
            let opening = part.match_indices('[').find(|(at, _)| part[..*at].ends_with(is_name_character));
            opening.is_some_and(|(at, _)| substitutes(&part[at..]))
        });
        let in_array = self
            .literal
            .split_once("=(")
            .is_some_and(|(name, elements)| is_name(name.trim_end_matches('+')) && substitutes(elements));
        in_subscript || in_array || CODE_VARIABLES.iter().any(|name| self.text.starts_with(name))
    }
}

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
