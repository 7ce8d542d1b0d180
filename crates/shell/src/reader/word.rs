//! A word of a command, and how much of it is known before the script runs.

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
    pub(super) holds_array: bool,
    /// How much of the beginning was written without quotes or expansions.
    pub(super) bare_bytes: usize,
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

    pub(super) fn bare(&self) -> &str {
        &self.text[..self.bare_bytes]
    }

    /// Whether bash may yet run something that is quoted here. It expands the subscript of `'a[$(rm x)]'` wherever
    /// that serves as a number or a name, and the elements of `declare -a 'a=($(rm x))'`.
    pub(super) fn hides_code(&self) -> bool {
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
