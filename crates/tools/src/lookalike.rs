//! Suggests what a missing path may have meant: the same name with another space, accent or case, or a near spelling.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use sprag_core::{Action, Need};
use sprag_workspace::Located;
use unicode_normalization::UnicodeNormalization;

use crate::{ToolError, Tools};

const MAX_SUGGESTED: usize = 3;
/// How many paths are followed into the next folder, and how many entries of a folder are compared.
const MAX_FOLLOWED: usize = 16;
const MAX_ENTRIES: usize = 100_000;

impl Tools {
    /// Refuses a path at which there is nothing. Call it only once the path is permitted. Blocks.
    pub(crate) fn check_exists(&self, file: &Located) -> Result<(), ToolError> {
        if file.absolute().exists() { Ok(()) } else { Err(self.missing(file.name())) }
    }

    /// `name` is spelled as in a `Change`. Blocks.
    pub(crate) fn missing(&self, name: &str) -> ToolError {
        ToolError::new(format!("{name} does not exist.{}", self.lookalikes(&self.workspace.root().join(name))))
    }

    /// A question to add to an error, or nothing. Blocks.
    pub(crate) fn lookalikes(&self, missing: &Path) -> String {
        let Some(folder) = missing.ancestors().find(|folder| folder.exists()).filter(|it| *it != missing) else {
            return String::new();
        };
        let mut found = vec![(0, folder.to_owned())];
        for part in missing.strip_prefix(folder).unwrap_or(missing) {
            found = found.iter().flat_map(|(so_far, folder)| alike_in(folder, part, *so_far)).collect();
            found.sort();
            found.truncate(MAX_FOLLOWED);
        }
        let permitted = missing.parent().and_then(|folder| self.folder_need(folder));
        let open = found.iter().filter(|(_, path)| self.may_name(path, permitted.as_ref()));
        let names: Vec<_> =
            open.take(MAX_SUGGESTED).map(|(distance, path)| spelled(self.name_of(path), *distance)).collect();
        if names.is_empty() { String::new() } else { format!(" Did you mean {}?", names.join(" or ")) }
    }

    /// Not if reading it is denied, nor if it lies in a place that somebody would have to open first.
    fn may_name(&self, path: &Path, permitted: Option<&Need>) -> bool {
        let is_met = |need: &Need| {
            let at_most =
                if need.permission == "read" || Some(need) == permitted { Action::Ask } else { Action::Allow };
            need.subjects.iter().all(|subject| self.policy.action(&need.permission, subject, &[]) <= at_most)
        };
        let place = path.parent().and_then(|folder| self.folder_need(folder));
        let needs = path.to_str().and_then(|path| self.read_needs(path).ok());
        needs.is_some_and(|needs| needs.iter().chain(&place).all(is_met))
    }
}

/// Each with `so_far` and its own distance.
fn alike_in(folder: &Path, wanted: &OsStr, so_far: usize) -> Vec<(usize, PathBuf)> {
    let wanted = plain(wanted);
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES);
    entries.filter_map(|entry| Some((so_far + distance(&wanted, &plain(&entry.file_name()))?, entry.path()))).collect()
}

fn distance(wanted: &str, name: &str) -> Option<usize> {
    let length = wanted.chars().count();
    // In a short name, one wrong letter makes another word.
    let most = (length / 6 + usize::from(length >= 3)).min(2);
    let edits = (length.abs_diff(name.chars().count()) <= most).then(|| strsim::osa_distance(wanted, name));
    let has_other_extension = Path::new(wanted).file_stem() == Path::new(name).file_stem();
    edits.filter(|edits| *edits <= most).or(has_other_extension.then_some(3))
}

/// The same for names that look the same. NFKC turns the narrow space in a macOS screenshot's name into a plain one.
fn plain(name: &OsStr) -> String {
    let flatten = |c: char| match c {
        '\u{2018}'..='\u{201b}' => Some('\''),
        '\u{201c}'..='\u{201f}' => Some('"'),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => None,
        c => Some(c),
    };
    name.to_string_lossy().trim().nfkc().filter_map(flatten).flat_map(char::to_lowercase).collect()
}

/// A model cannot copy a difference that it cannot see, but it can write the escapes.
fn spelled(name: String, distance: usize) -> String {
    if distance > 0 || (name.is_ascii() && name.trim() == name) {
        return name;
    }
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    format!(
        "{name} (in JSON, {})",
        serde_json::Value::from(&*name).to_string().encode_utf16().map(escape).collect::<String>()
    )
}
