//! The shell's grammar: lists, compound commands, simple commands and redirections.

use super::command::Command;
use super::scanner::{HereDocument, Scanner};
use super::word::Word;
use super::{Read, Unreadable, require};

/// The tokens that begin a compound command.
const OPENERS: &[&str] = &["((", "(", "{", "[[", "if", "while", "until", "for", "select", "case", "function"];
/// Longest first, as the shell takes them.
const REDIRECTIONS: &[&str] = &["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">"];

impl Scanner<'_> {
    pub(super) fn script(&mut self) -> Read {
        self.list(&[]).map(drop)
    }

    /// Reads commands up to one of `closers` and returns it, or up to the end if there are none.
    pub(super) fn list(&mut self, closers: &[&'static str]) -> Read<&'static str> {
        loop {
            self.skip_lines()?;
            if self.peek().is_none() {
                return require(closers.is_empty() && self.pending.is_empty()).map(|()| "");
            }
            if let Some(closer) = self.any_token(closers) {
                return Ok(closer);
            }
            self.command()?;
            while self.eat_any(&["&&", "||", "|&", "|"]).is_some() {
                self.skip_lines()?;
                self.command()?;
            }
            if let Some(closer) = self.any_token(closers) {
                return Ok(closer);
            }
            if self.eat("&") {
                self.reading.has_ampersand = true;
                continue;
            }
            require(self.eat(";") || self.peek().is_none_or(|next| next == '\n'))?;
        }
    }

    fn command(&mut self) -> Read {
        self.skip_blanks();
        while self.token("!") {
            self.skip_blanks();
        }
        // Before a simple command, `time` is left to be read as a wrapper.
        let start = self.rest;
        let timed = self.token("time");
        self.skip_blanks();
        let Some(opener) = self.any_token(OPENERS) else {
            self.rest = start;
            return self.simple_command();
        };
        // After a pipe `time` is a program, and what looks like data in these would be commands.
        require(!(timed && matches!(opener, "((" | "[[" | "case" | "function")))?;
        self.nested(|scanner| scanner.compound_command(opener))?;
        loop {
            self.skip_blanks();
            self.eat_while(|character| character.is_ascii_digit());
            if !self.redirection()? {
                return Ok(());
            }
        }
    }

    fn compound_command(&mut self, opener: &str) -> Read {
        match opener {
            "((" => self.require_bash().and_then(|()| self.arithmetic("))")),
            "(" => self.list(&[")"]).map(drop),
            "{" => self.list(&["}"]).map(drop),
            "[[" => self.condition(),
            "if" => self.if_clause(),
            "while" | "until" => self.list(&["do"]).and_then(|_| self.list(&["done"])).map(drop),
            "for" | "select" => self.for_clause(),
            "case" => self.case_clause(),
            _ => {
                self.require_bash()?;
                self.required_word()?;
                self.function_body()
            }
        }
    }

    fn if_clause(&mut self) -> Read {
        loop {
            self.list(&["then"])?;
            match self.list(&["elif", "else", "fi"])? {
                "elif" => {}
                "else" => return self.list(&["fi"]).map(drop),
                _ => return Ok(()),
            }
        }
    }

    fn for_clause(&mut self) -> Read {
        self.skip_blanks();
        if self.eat("((") {
            self.arithmetic("))")?;
        } else {
            let name = self.required_word()?.text;
            // Setting a variable such as `PATH` changes what an allowed command does.
            if !name.contains(|character: char| character.is_ascii_lowercase()) {
                self.reading.exact(&format!("for {name}"))?;
            }
            self.skip_lines()?;
            if self.token("in") {
                while self.word()?.is_some() {}
            }
        }
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        require(self.token("do"))?;
        self.list(&["done"]).map(drop)
    }

    fn case_clause(&mut self) -> Read {
        self.required_word()?;
        self.skip_lines()?;
        require(self.token("in"))?;
        loop {
            self.skip_lines()?;
            if self.token("esac") {
                return Ok(());
            }
            self.eat("(");
            loop {
                self.required_word()?;
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            require(self.eat(")"))?;
            if self.list(&[";;&", ";;", ";&", "esac"])? == "esac" {
                return Ok(());
            }
        }
    }

    /// The inside of `[[ ]]`, which is judged like the command `[`.
    fn condition(&mut self) -> Read {
        self.require_bash()?;
        let mut words = vec![Word::exact("[[")];
        let mut open_brackets = 0;
        loop {
            self.eat_while(|character| character == ' ' || character == '\t');
            // Within a regular expression these are text, and elsewhere they are not.
            require(self.peek() != Some('#') && (self.peek() != Some('\n') || self.pending.is_empty()))?;
            if self.token("]]") {
                require(open_brackets == 0)?;
                words.push(Word::exact("]]"));
                return self.reading.command(&Command::of(words), self.dialect);
            } else if let Some(word) = self.word()? {
                words.push(word);
            } else if !self.eat("\n") {
                let operator = self.eat_any(&["&&", "||", "|", "(", ")", "<", ">"]).ok_or(Unreadable)?;
                open_brackets += i32::from(operator == "(") - i32::from(operator == ")");
                words.push(Word::exact(operator));
            }
        }
    }

    /// What follows a function's name. Its commands count whether or not it is called.
    fn function_body(&mut self) -> Read {
        self.skip_blanks();
        if self.eat("(") {
            self.skip_blanks();
            require(self.eat(")"))?;
        }
        self.skip_lines()?;
        self.nested(Self::command)
    }

    fn simple_command(&mut self) -> Read {
        let start = self.rest;
        let mut command = Command::default();
        let mut redirected = false;
        loop {
            if let Some(word) = self.word()? {
                if word.names_a_descriptor() && matches!(self.peek(), Some('<' | '>')) {
                    if word.text.len() > 1 {
                        self.require_bash()?;
                    }
                    continue;
                }
                let is_assignment = command.words.is_empty() && word.is_assignment();
                if is_assignment { &mut command.assignments } else { &mut command.words }.push(word);
            } else if self.redirection()? {
                redirected = true;
            } else {
                break;
            }
        }
        match (command.assignments.len(), command.words.len()) {
            (0, 1) if self.peek() == Some('(') => self.function_body(),
            // It runs nothing, but it may empty a file.
            (0, 0) if redirected => self.reading.exact(self.since(start).trim_end()),
            (0, 0) => Err(Unreadable),
            _ => self.reading.command(&command, self.dialect),
        }
    }

    fn redirection(&mut self) -> Read<bool> {
        let Some(operator) = self.eat_any(REDIRECTIONS) else { return Ok(false) };
        self.skip_blanks();
        // The dash that closes a descriptor is a token of its own: `>&-rm x` runs `rm x`.
        if operator.ends_with('&') && self.eat("-") {
            return Ok(true);
        }
        let target = self.required_word()?;
        match operator {
            "<<" | "<<-" => {
                require(target.is_known())?;
                self.pending.push(HereDocument { delimiter: target, strips_tabs: operator == "<<-" });
            }
            // To dash, the `&` ends the command, and any further words are another.
            "&>" | "&>>" => self.require_bash()?,
            // Bash expands this target twice if it is not a number.
            ">&" => require(target.is_known() && !target.text.contains(['$', '`', '(']))?,
            _ => {}
        }
        Ok(true)
    }
}
