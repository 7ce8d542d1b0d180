//! Finds where a program's own options end.

use super::word::{Spread, Word};

/// A program's options as `getopt` spells them: `:` follows one that takes a value, and `::` one that may have a value
/// attached. Long names are separated by blanks.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) short: &'static str,
    pub(super) long: &'static str,
}

pub(super) struct Split<'a> {
    /// Each option's name, with its value or an empty word.
    given: Vec<(&'a str, Word)>,
    pub(super) operands: &'a [Word],
}

impl Split<'_> {
    /// The values of the options with one of these names, which are separated by blanks.
    pub(super) fn values(&self, names: &str) -> impl Iterator<Item = &Word> {
        self.given
            .iter()
            .filter(move |(name, _)| names.split(' ').any(|wanted| wanted == *name))
            .map(|(_, value)| value)
    }

    pub(super) fn has(&self, names: &str) -> bool {
        self.values(names).next().is_some()
    }
}

impl Options {
    /// `None` if an option is not listed, or if a word that is not known leaves the answer open.
    pub(super) fn split(self, mut arguments: &[Word]) -> Option<Split<'_>> {
        let mut given = Vec::new();
        while let Some((word, rest)) = arguments.split_first() {
            if word.may_hide_an_option() {
                return None;
            }
            let Some(option) = word.text.strip_prefix('-').filter(|option| !option.is_empty()) else { break };
            arguments = rest;
            let (name, colons, attached) = match option.strip_prefix('-') {
                Some("") => break,
                Some(long) => {
                    let (name, attached) =
                        long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
                    let listed = self.long.split(' ').find(|listed| listed.trim_end_matches(':') == name)?;
                    (name, listed.len() - name.len(), attached)
                }
                None => self.last_of_cluster(option, &mut given)?,
            };
            let value = match attached {
                None if colons == 1 => arguments.split_off_first().filter(|value| value.spread == Spread::One)?.clone(),
                _ => Word::exact(attached.unwrap_or("")),
            };
            given.push((name, value));
        }
        Some(Split { given, operands: arguments })
    }

    /// Adds the leading flags of a cluster such as `-xvfname`. Returns its last option, with its colons and value.
    fn last_of_cluster<'a>(
        self,
        mut cluster: &'a str,
        given: &mut Vec<(&'a str, Word)>,
    ) -> Option<(&'a str, usize, Option<&'a str>)> {
        loop {
            let (name, rest) = cluster.split_at_checked(1).filter(|(name, _)| *name != ":")?;
            let colons = self.short.split_once(name)?.1.bytes().take_while(|byte| *byte == b':').count();
            if colons > 0 || rest.is_empty() {
                return Some((name, colons, (!rest.is_empty()).then_some(rest)));
            }
            given.push((name, Word::default()));
            cluster = rest;
        }
    }
}
