//! Builds a shell script from an author's code and a user's data, so that the data is never read as code.

/// After one of these, quotes may not mean what they seem to: a here-document, arithmetic, a comment, and so on.
const UNTRACKED_SYNTAX: [&str; 9] = ["`", "<<", "((", "$[", "[[", "${", "$'", "#", "case "];

#[derive(Clone, Copy, PartialEq)]
enum Open {
    Single,
    Double,
    Bracket,
}

#[derive(Default)]
pub(super) struct Script {
    pub text: String,
    open: Vec<Open>,
    /// The code has syntax that is not tracked, so the quoting at its end is unknown.
    is_unknown: bool,
}

impl Script {
    pub(super) fn push_code(&mut self, code: &str) {
        self.text += code;
        let mut chars = code.char_indices();
        while let Some((at, c)) = chars.next() {
            let (rest, inside) = (&code[at..], self.open.last().copied());
            let is_code = inside != Some(Open::Single) && (inside != Some(Open::Double) || c == '$' || c == '`');
            let is_untracked = || UNTRACKED_SYNTAX.iter().any(|it| rest.starts_with(it)) || rest.starts_with("$((");
            self.is_unknown |= is_code && (rest == "$" || is_untracked() && !is_plain_variable(rest));
            match (inside, c) {
                (Some(Open::Single), '\'') | (Some(Open::Double), '"') | (Some(Open::Bracket), ')') => {
                    self.open.pop();
                }
                (Some(Open::Single), _) => {}
                (_, '\\') => self.is_unknown |= chars.next().is_none_or(|(_, escaped)| escaped == '\n'),
                (Some(Open::Double), '(') if code[..at].ends_with('$') => {
                    // It is text after `\$` or `$$`.
                    self.is_unknown |= code[..at - 1].ends_with(['\\', '$']);
                    self.open.push(Open::Bracket);
                }
                (Some(Open::Double), _) => {}
                (_, '\'') => self.open.push(Open::Single),
                (_, '"') => self.open.push(Open::Double),
                (_, '(') => self.open.push(Open::Bracket),
                _ => {}
            }
        }
    }

    /// Adds `text` inside quotes, and `words` outside them. `None` if that cannot be done safely.
    pub(super) fn push_data(&mut self, text: &str, words: &[&str]) -> Option<()> {
        let escaped = |text: &str| text.replace('\'', r"'\''");
        self.text += &match self.open.last() {
            _ if self.is_unknown => {
                text.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c)).then(|| text.into())?
            }
            Some(Open::Single) => escaped(text),
            Some(Open::Double) => format!(r#""'{}'""#, escaped(text)),
            _ => words.iter().map(|word| format!("'{}'", escaped(word))).collect::<Vec<_>>().join(" "),
        };
        Some(())
    }
}

/// Whether `code` starts with `${NAME}`.
fn is_plain_variable(code: &str) -> bool {
    code.strip_prefix("${")
        .is_some_and(|it| it.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_').starts_with('}'))
}
