//! A simple command, and the spellings under which rules see it.

use sprag_core::{Spelling, Subject};

use super::options::Options;
use super::word::{Spread, Word};

/// Where one of these is read as a program, the script means something that the reader did not follow.
const RESERVED_WORDS: &str =
    "! { } ]] case coproc do done elif else esac fi for function if in select then until while";

pub(super) const GIT_OPTIONS: Options = Options {
    short: "C:c:pPvh",
    long: "git-dir: work-tree: namespace: config-env: attr-source: exec-path:: paginate no-pager bare \
           no-replace-objects no-lazy-fetch no-optional-locks no-advice literal-pathspecs glob-pathspecs \
           noglob-pathspecs icase-pathspecs version help",
};

#[derive(Default)]
pub(super) struct Command {
    pub(super) assignments: Vec<Word>,
    /// The program and its arguments. Empty if the command only assigns.
    pub(super) words: Vec<Word>,
}

impl Command {
    pub(super) fn of(words: Vec<Word>) -> Self {
        Self { assignments: Vec::new(), words }
    }

    /// The program without its folder.
    pub(super) fn name(&self) -> &str {
        self.words.first().and_then(|program| program.text.rsplit('/').next()).unwrap_or("")
    }

    pub(super) fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or(&[])
    }

    pub(super) fn text(&self) -> String {
        self.spelling().text
    }

    /// `None` if the program is not known.
    pub(super) fn subject(&self) -> Option<Subject> {
        let mut subject = Subject { spelling: self.spelling(), aliases: Vec::new() };
        let Some(program) = self.words.first() else { return Some(subject) };
        // With a blank in it, a relative path would be spelled like another program with arguments.
        let misleads = !program.text.starts_with(['/', '.']) && program.text.contains(' ');
        if !program.is_known() || misleads || RESERVED_WORDS.split(' ').any(|reserved| reserved == program.text) {
            return None;
        }

        let name = Word::exact(self.name());
        let mut aliases = vec![spell([program], self.arguments()), spell([&name], self.arguments())];
        if self.name() == "git" {
            aliases.push(match GIT_OPTIONS.split(self.arguments()) {
                Some(split) => spell([&name], split.operands),
                None => Spelling { stem: Some("git ".into()), ..spell([&name], self.arguments()) },
            });
        }
        aliases.dedup();
        aliases.retain(|alias| *alias != subject.spelling);
        subject.aliases = aliases;
        Some(subject)
    }

    fn spelling(&self) -> Spelling {
        spell(self.assignments.iter().chain(self.words.first()), self.arguments())
    }
}

/// A program under `~` is still known by its name, but an argument there could be any path that a rule names.
fn spell<'a>(leading: impl IntoIterator<Item = &'a Word>, arguments: &'a [Word]) -> Spelling {
    let leading = leading.into_iter().map(|word| (word, false));
    let mut spelling = Spelling::exact("");
    for (index, (word, is_home)) in
        leading.chain(arguments.iter().map(|word| (word, word.begins_with_home()))).enumerate()
    {
        let gap = if index == 0 { "" } else { " " };
        if spelling.stem.is_none() && (is_home || !word.is_known()) {
            spelling.stem = Some([spelling.text.as_str(), gap, if is_home { "" } else { word.stem() }].concat());
        }
        // The words that `xargs` adds have no text.
        if !word.text.is_empty() || word.spread == Spread::One {
            spelling.text.extend([gap, &word.text]);
        }
    }
    spelling
}
