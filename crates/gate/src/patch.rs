//! Takes the start of a patch from git, so that a branch with huge files costs no memory.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};

use sprag_git::Git;

use crate::Error;

/// A longer line is read in pieces. The line that names a file always fits in one.
const PIECE_BYTES: u64 = 64 << 10;

#[derive(Debug, PartialEq)]
pub(crate) struct Patch {
    pub(crate) text: String,
    pub(crate) is_cut: bool,
}

impl Patch {
    /// What a command prints for all files but the `hidden` ones, up to `max_bytes`.
    pub(crate) async fn of(git: &Git, args: &[&str], hidden: &[String], max_bytes: usize) -> Result<Self, Error> {
        let (git, hidden) = (git.clone().with_config("core.quotePath", "false"), hidden.to_vec());
        Ok(git.run_with(args, move |output| read(output, &hidden, max_bytes)).await?)
    }
}

fn read(output: impl Read, hidden: &[String], max_bytes: usize) -> io::Result<Patch> {
    let hidden: HashSet<_> = hidden.iter().map(|file| format!("diff --git a/{file} b/{file}\n").into_bytes()).collect();
    let mut output = BufReader::new(output);
    let (mut kept, mut piece, mut starts_line, mut is_shown) = (Vec::new(), Vec::new(), true, true);
    while kept.len() <= max_bytes && (&mut output).take(PIECE_BYTES).read_until(b'\n', &mut piece)? > 0 {
        if starts_line && piece.starts_with(b"diff --git ") {
            is_shown = !hidden.contains(&piece);
        }
        if is_shown {
            kept.extend(&piece);
        }
        starts_line = piece.ends_with(b"\n");
        piece.clear();
    }
    let text = String::from_utf8_lossy(&kept);
    Ok(Patch { text: text[..text.floor_char_boundary(max_bytes)].into(), is_cut: text.len() > max_bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(file: &str, line: &str) -> String {
        format!("diff --git a/{file} b/{file}\n+{line}\n")
    }

    #[test]
    fn a_hidden_file_takes_no_room_and_cannot_forge_the_next_header() {
        let forgery = "x".repeat(PIECE_BYTES as usize - 1) + "diff --git a/forged b/forged";
        let (first, last) = (part("first", "1"), part("last", "2"));
        let output = [first.clone(), part("é.lock", &forgery), last.clone()].concat();
        let patch = read(output.as_bytes(), &["é.lock".into()], first.len() + last.len()).unwrap();
        assert_eq!(patch, Patch { text: first + &last, is_cut: false });
    }

    #[test]
    fn a_long_patch_is_cut_between_characters() {
        let patch = read(part("f", "éé").as_bytes(), &[], 23).unwrap();
        assert_eq!(patch, Patch { text: "diff --git a/f b/f\n+é".into(), is_cut: true });
    }
}
