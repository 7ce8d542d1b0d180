//! What a search could not look into, so that "nothing found" never stands for "not looked at".

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use sprag_process::descriptors::is_shortage;

const MAX_NAMED: usize = 5;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Skip {
    /// The process lacked descriptors or memory. Nothing is wrong with the file.
    Shortage(String),
    Unreadable(String),
    LongLine {
        mebibytes: usize,
    },
    Protected,
    Symlink,
    Binary,
    Ignored,
}

impl Skip {
    /// `None` for a file that has gone since it was listed.
    pub(crate) fn of(error: &io::Error) -> Option<Self> {
        match error.kind() {
            _ if is_shortage(error) => Some(Self::Shortage(error.to_string())),
            io::ErrorKind::NotFound => None,
            _ => Some(Self::Unreadable(error.to_string())),
        }
    }

    fn heading(&self) -> String {
        match self {
            Self::Shortage(cause) => format!("The search failed in part, so try it again. {cause}"),
            Self::Unreadable(cause) => format!("Not searched. {cause}"),
            Self::LongLine { mebibytes } => format!("Searched only up to a line of over {mebibytes} MiB"),
            Self::Protected => "Protected files, searched only if given as the path".into(),
            Self::Symlink => "Symlinks, followed only if given as the path".into(),
            Self::Binary => "Binary files, not searched".into(),
            Self::Ignored => "Ignored, searched only if given as the path".into(),
        }
    }
}

/// For each reason, how many paths and the first of them.
#[derive(Default)]
pub(crate) struct Skipped(BTreeMap<Skip, (usize, BTreeSet<String>)>);

impl Skipped {
    pub(crate) fn add(&mut self, why: Skip, name: String) {
        let (count, names) = self.0.entry(why).or_default();
        *count += 1;
        names.insert(name);
        if names.len() > MAX_NAMED {
            names.pop_last();
        }
    }

    pub(crate) fn has_shortage(&self) -> bool {
        self.0.keys().any(|why| matches!(why, Skip::Shortage(_)))
    }

    pub(crate) fn lines(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|(why, (count, names))| {
            let more = if count > MAX_NAMED { format!(" and {} more", count - MAX_NAMED) } else { String::new() };
            format!("({}: {}{more})", why.heading(), Vec::from_iter(names).join(", "))
        })
    }
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn a_lack_of_descriptors_is_told_from_a_bad_file_and_from_one_that_has_gone() {
        let mut skipped = Skipped::default();
        assert!(Skip::of(&Errno::NOENT.into()).is_none());
        (0..7).for_each(|n| skipped.add(Skip::of(&Errno::ACCESS.into()).unwrap(), n.to_string()));
        assert!(!skipped.has_shortage());
        skipped.add(Skip::of(&Errno::MFILE.into()).unwrap(), "a".into());
        assert!(skipped.has_shortage());
        let lines: Vec<_> = skipped.lines().collect();
        assert!(lines[0].contains("try it again. Too many open files"), "{lines:?}");
        assert!(lines[1].contains("Permission denied") && lines[1].ends_with("0, 1, 2, 3, 4 and 2 more)"), "{lines:?}");
    }
}
