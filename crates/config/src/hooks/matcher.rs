//! A hook's `matcher`, as Claude Code reads it.

use fancy_regex::Regex;

#[derive(Clone, Debug, Default)]
pub struct Matcher {
    /// As it was written. Empty if it matches everything.
    pub text: String,
    /// `None` for a list of names, in which case does not count.
    regex: Option<Regex>,
}

impl Matcher {
    /// `None` if it is neither a list of names nor a regular expression.
    pub(super) fn parse(text: &str) -> Option<Self> {
        if matches!(text, "*" | ".*") {
            return Some(Self::default());
        }
        let is_list = text.chars().all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c));
        let regex = if is_list { None } else { Some(Regex::new(text).ok()?) };
        Some(Self { text: text.into(), regex })
    }

    /// `names` are the names of one thing. An expression that excludes names, with `(?!`, is shown only the first.
    pub fn matches(&self, names: &[String]) -> bool {
        let Some(regex) = &self.regex else {
            let is_named = |listed: &str| names.iter().any(|name| name.eq_ignore_ascii_case(listed.trim()));
            return self.text.is_empty() || self.text.split(['|', ',']).any(is_named);
        };
        let excludes = self.text.contains("(?!");
        // A search that gives up must not switch a guard off.
        names.iter().take(if excludes { 1 } else { names.len() }).any(|name| regex.is_match(name).unwrap_or(true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_names_match_whole_and_anything_else_is_an_unanchored_regex() {
        for (matcher, name, is_match) in [
            ("", "Bash", true),
            ("*", "Bash", true),
            ("Edit|Write", "Write", true),
            ("Edit, Write", "Write", true),
            ("BASH", "Bash", true),
            ("Write", "TodoWrite", false),
            ("mcp__db", "mcp__db__query", false),
            ("mcp__db__.*", "mcp__db__query", true),
            ("Writ.", "TodoWrite", true),
            ("^(?!Read)", "Read", false),
            ("^(?!Read)", "Bash", true),
        ] {
            let names = [name.to_owned(), name.to_lowercase()];
            assert_eq!(Matcher::parse(matcher).unwrap().matches(&names), is_match, "{matcher} on {name}");
        }
        assert!(Matcher::parse("Bash(").is_none());
    }
}
