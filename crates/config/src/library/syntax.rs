//! Finds the placeholders and the scripts in a template, as Sprag writes them or as Claude Code does.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Placeholder {
    /// Counted from one.
    Position(usize),
    All,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Syntax {
    #[default]
    Sprag,
    Claude {
        counts_from_zero: bool,
        /// From the key `arguments`: `$NAME` stands for the argument at that position.
        names: Vec<String>,
        has_scripts: bool,
    },
}

impl Syntax {
    /// Claude Code used to count arguments from `$1`, and now counts from `$0` or `$ARGUMENTS[0]`.
    /// A template that has neither of those is taken to count from one.
    pub(super) fn claude(template: &str, names: Vec<String>, has_scripts: bool) -> Self {
        let is_zero = |(at, _): (usize, &str)| {
            !template[..at].ends_with('\\') && leading_number(&template[at + 1..]) == Some((0, 1))
        };
        let counts_from_zero = template.contains("$ARGUMENTS[") || template.match_indices("$0").any(is_zero);
        Self::Claude { counts_from_zero, names, has_scripts }
    }

    /// Each placeholder, with the text that lies before it; then the rest of the text. `given` counts the arguments.
    pub(super) fn placeholders(&self, text: &str, given: usize) -> (Vec<(String, Placeholder)>, String) {
        let (mut found, mut before, mut start) = (Vec::new(), String::new(), 0);
        for (dollar, _) in text.match_indices('$') {
            let (passed, name) = (&text[start..dollar], &text[dollar + 1..]);
            let is_escaped = *self != Self::Sprag && passed.ends_with('\\') && !passed.ends_with("\\\\");
            let placeholder = self.placeholder(name, given);
            if is_escaped && (placeholder.is_some() || name.starts_with("ARGUMENTS") || leading_number(name).is_some())
            {
                before += &passed[..passed.len() - 1];
                start = dollar;
            } else if let Some((placeholder, length)) = placeholder {
                found.push((std::mem::take(&mut before) + passed, placeholder));
                start = dollar + 1 + length;
            }
        }
        (found, before + &text[start..])
    }

    /// The placeholder whose name `text` starts with, and the length of that name.
    fn placeholder(&self, text: &str, given: usize) -> Option<(Placeholder, usize)> {
        let all = text.starts_with("ARGUMENTS").then_some((Placeholder::All, "ARGUMENTS".len()));
        let Self::Claude { counts_from_zero, names, .. } = self else {
            let number = leading_number(text).filter(|(position, _)| *position > 0);
            return number.map(|(position, length)| (Placeholder::Position(position), length)).or(all);
        };
        let indexed = text.strip_prefix("ARGUMENTS[").and_then(|rest| {
            let (index, digits) = leading_number(rest)?;
            rest[digits..].starts_with(']').then_some((index, "ARGUMENTS[]".len() + digits))
        });
        if let Some((index, length)) = indexed.or_else(|| leading_number(text)) {
            // Without an argument it stays as it is, since it may be a price, or part of an awk program.
            let position = index.saturating_add(usize::from(*counts_from_zero));
            return (1..=given).contains(&position).then_some((Placeholder::Position(position), length));
        }
        let word = text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        let named = names.iter().position(|name| name == word);
        named.map(|index| (Placeholder::Position(index + 1), word.len())).or(all)
    }

    /// The text before the first `` !`script` ``, the script, and the rest. Claude Code also has a fenced form.
    pub(super) fn next_script<'a>(&self, template: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
        let is_claudes = match self {
            Self::Claude { has_scripts: false, .. } => return None,
            syntax => *syntax != Self::Sprag,
        };
        // The `!` that ends a piece of code, as in `println!`, starts no script.
        let mut is_in_code = false;
        for (at, mark) in template.match_indices(['`', '\n']) {
            let (before, rest) = template.split_at(at);
            if mark == "\n" {
                is_in_code = false;
                continue;
            }
            if let Some(block) = rest.strip_prefix("```!\n").filter(|_| is_claudes)
                && before.trim_end_matches(' ').chars().next_back().is_none_or(|last| last == '\n')
            {
                return block.split_once("```").map(|(script, after)| (before, script.trim(), after));
            }
            if let Some(before) = before.strip_suffix('!').filter(|_| !is_in_code)
                && (!is_claudes || before.chars().next_back().is_none_or(char::is_whitespace))
            {
                return rest[1..].split_once('`').map(|(script, after)| (before, script, after));
            }
            is_in_code = !is_in_code;
        }
        None
    }

    pub(super) fn scripts(&self, template: &str) -> Vec<String> {
        let found = std::iter::successors(self.next_script(template), |(.., rest)| self.next_script(rest));
        found.map(|(_, script, _)| script.into()).collect()
    }
}

/// With the count of its digits.
fn leading_number(text: &str) -> Option<(usize, usize)> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    Some((text[..digits].parse().ok()?, digits))
}
