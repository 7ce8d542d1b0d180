//! Compares real paths as bytes. A supervisor does this dozens of times for each call, and `Path` parses both every time.

use std::path::Path;

/// As `Path::starts_with`, for absolute paths that have no `.`, `..` or spare slash.
pub fn is_within(path: &Path, place: &Path) -> bool {
    let place = place.as_os_str().as_encoded_bytes();
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(place);
    rest.is_some_and(|rest| matches!(rest, [] | [b'/', ..]) || place == b"/")
}

/// Whether some part of a path is `.git`.
pub fn has_git_part(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().split(|byte| *byte == b'/').any(|part| part == b".git")
}
