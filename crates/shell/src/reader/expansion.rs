//! Expansions, and the commands inside them: `$name`, `${...}`, `$(...)`, backticks and arithmetic.

use std::mem;

use super::scanner::Scanner;
use super::word::{Spread, Word, is_name_character};
use super::{Read, require};

const SPECIAL_PARAMETERS: &[&str] = &["@", "*", "#", "?", "-", "$", "!"];

impl<'a> Scanner<'a> {
    /// Reads an expansion into `word`, if one is next.
    pub(super) fn expansion(&mut self, word: &mut Word, quoted: bool) -> Read<bool> {
        if !matches!(self.peek(), Some('$' | '`')) {
            return Ok(false);
        }
        let start = self.rest;
        let opener = self.eat_any(&["`", "$((", "$(", "$[", "${", "$"]);
        match opener {
            Some("`") => self.nested(Self::backticks)?,
            Some("$((") => self.arithmetic("))")?,
            Some("$(") => self.substitution()?,
            Some("$[") => self.require_bash().and_then(|()| self.arithmetic("]"))?,
            Some("${") => self.nested(|scanner| scanner.braced_parameter(start))?,
            _ if self.parameter_name() => {}
            _ => {
                self.rest = start;
                return Ok(false);
            }
        }
        let source = self.since(start);
        // Even in quotes, `$@` and `${list[@]}` are many words.
        let splits = !quoted || (matches!(opener, Some("$" | "${")) && source.contains(['@', '!']));
        word.push_unknown(source, if splits { Spread::Any } else { Spread::One });
        Ok(true)
    }

    /// The rest of `$(...)`, `<(...)` or `>(...)`.
    pub(super) fn substitution(&mut self) -> Read {
        let start = self.rest;
        let outer_documents = mem::take(&mut self.pending);
        let was_inside = mem::replace(&mut self.in_substitution, true);
        self.nested(|scanner| scanner.list(&[")"]))?;
        // Shells differ on where the body of a here-document is when its line crosses the brackets.
        require(self.pending.is_empty() && (outer_documents.is_empty() || !self.since(start).contains('\n')))?;
        (self.pending, self.in_substitution) = (outer_documents, was_inside);
        Ok(())
    }

    fn backticks(&mut self) -> Read {
        let mut script = String::new();
        loop {
            match self.next()? {
                '`' => return self.reading.script(&script, self.dialect),
                '\\' => match self.next_verbatim()? {
                    escaped @ ('$' | '`' | '\\') => script.push(escaped),
                    other => {
                        // Whether `\"` loses its backslash depends on all the quoting around it.
                        require(other != '"')?;
                        script.extend(['\\', other]);
                    }
                },
                character => script.push(character),
            }
        }
    }

    /// Reads an expression and its `closer`.
    pub(super) fn arithmetic(&mut self, closer: &str) -> Read {
        let start = self.rest;
        self.nested(|scanner| scanner.expression(closer))?;
        let source = self.since(start);
        let expression = source.strip_suffix(closer).unwrap_or(source);
        // Bash evaluates a variable's value as an expression in turn, and that can run a command. It is too rare to
        // call every counter opaque, but a rule for the surrounding command must not cover it.
        if expression.contains(|character: char| character.is_alphabetic() || "_$`".contains(character)) {
            self.reading.exact(&format!("(({expression}))"))?;
        }
        Ok(())
    }

    /// Brackets must pair up, or `((` may be two subshells after all.
    fn expression(&mut self, closer: &str) -> Read {
        let mut awaited = Vec::new();
        let mut scratch = Word::default();
        while !awaited.is_empty() || !self.eat(closer) {
            let start = self.rest;
            if self.expansion(&mut scratch, true)? {
                // Bash counts the brackets in here too, without parsing.
                let source = self.since(start);
                let inside = source.trim_start_matches(['$', '(']).trim_end_matches(')');
                let paired = source.matches('(').count() == source.matches(')').count();
                require(paired && !inside.contains(['(', ')', '\n']))?;
                continue;
            }
            match self.next()? {
                '(' => awaited.push(')'),
                '[' => awaited.push(']'),
                bracket @ (')' | ']') => require(awaited.pop() == Some(bracket))?,
                '"' => self.double_quoted(&mut scratch)?,
                other => require(!matches!(other, '\'' | '\\' | '}'))?,
            }
        }
        Ok(())
    }

    fn parameter_name(&mut self) -> bool {
        self.eat_while(is_name_character) || self.eat_any(SPECIAL_PARAMETERS).is_some()
    }

    /// The rest of `${...}`, which began at `start`.
    fn braced_parameter(&mut self, start: &'a str) -> Read {
        let prefix = self.eat_any(&["!", "#"]);
        // Without a name this is a newer bash's `${ command; }`.
        require(self.parameter_name() || (prefix.is_some() && self.peek() == Some('}')))?;
        let lists_keys = self.eat("[@]");
        if !lists_keys && self.eat("[") {
            self.arithmetic("]")?;
        }
        // A value is expanded again by `@P`, and so is any subscript in the name that `!` finds.
        let expands_again = self.eat("@P") || (prefix == Some("!") && !lists_keys);
        if self.eat(":") && self.eat_any(&["-", "=", "?", "+"]).is_none() {
            self.arithmetic("}")?;
        } else {
            self.operand()?;
        }
        if expands_again { self.reading.opaque(self.since(start)) } else { Ok(()) }
    }

    /// What follows the operator in `${name:-...}`, `${name#...}` and the like, and the closing brace.
    fn operand(&mut self) -> Read {
        let mut scratch = Word::default();
        loop {
            if self.expansion(&mut scratch, true)? {
                continue;
            }
            // Whether single quotes count here depends on the operator, the outer quotes and the version of bash.
            // They are accepted when it makes no difference.
            let matters = ['$', '`', '"', '}', '\'', '('];
            match self.next()? {
                '}' => return Ok(()),
                '"' => self.double_quoted(&mut scratch)?,
                '\\' => self.next_verbatim().map(drop)?,
                '\'' => require(
                    self.verbatim_until('\'').is_ok_and(|text| !text.contains(matters) && !text.ends_with('\\')),
                )?,
                '$' if self.eat("'") => {
                    let mut string = Word::default();
                    self.c_string(&mut string)?;
                    require(string.is_known() && !string.text.contains(matters) && !string.text.contains('\\'))?;
                }
                '<' | '>' => require(self.peek() != Some('('))?,
                _ => {}
            }
        }
    }
}
