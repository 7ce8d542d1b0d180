//! Takes the start of a patch from git, so that a branch with huge files costs no memory.

use std::collections::HashSet;
use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::Error;
use crate::git::Git;

/// A longer line is read in pieces. The line that names a file always fits in one.
const PIECE_BYTES: u64 = 64 << 10;

#[derive(Debug, PartialEq)]
pub(crate) struct Patch {
    pub(crate) text: String,
    pub(crate) is_cut: bool,
}

impl Git {
    /// What a command prints for all files but the `hidden` ones, up to `most_bytes`.
    pub(crate) async fn patch(&self, args: &[&str], hidden: &[String], most_bytes: usize) -> Result<Patch, Error> {
        let git = self.clone().configured("core.quotePath", "false");
        git.run_into(args, |output| read(output, hidden, most_bytes)).await
    }
}

async fn read(output: impl AsyncRead + Unpin, hidden: &[String], most_bytes: usize) -> io::Result<Patch> {
    let hidden: HashSet<_> = hidden.iter().map(|file| format!("diff --git a/{file} b/{file}\n").into_bytes()).collect();
    let mut output = BufReader::new(output);
    let (mut kept, mut piece, mut starts_line, mut is_shown) = (Vec::new(), Vec::new(), true, true);
    while kept.len() <= most_bytes && (&mut output).take(PIECE_BYTES).read_until(b'\n', &mut piece).await? > 0 {
        if starts_line && piece.starts_with(b"diff --git ") {
            is_shown = !hidden.contains(&piece);
        }
        if is_shown {
            kept.extend(&piece);
        }
        starts_line = piece.ends_with(b"\n");
        piece.clear();
    }
    // Git would report a closed pipe as a failure.
    tokio::io::copy_buf(&mut output, &mut tokio::io::sink()).await?;
    let text = String::from_utf8_lossy(&kept);
    Ok(Patch { text: text[..text.floor_char_boundary(most_bytes)].into(), is_cut: text.len() > most_bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(file: &str, line: &str) -> String {
        format!("diff --git a/{file} b/{file}\n+{line}\n")
    }

    #[tokio::test]
    async fn a_hidden_file_takes_no_room_and_cannot_forge_the_next_header() {
        let forgery = "x".repeat(PIECE_BYTES as usize - 1) + "diff --git a/forged b/forged";
        let (first, last) = (part("first", "1"), part("last", "2"));
        let output = [first.clone(), part("é.lock", &forgery), last.clone()].concat();
        let patch = read(output.as_bytes(), &["é.lock".into()], first.len() + last.len()).await.unwrap();
        assert_eq!(patch, Patch { text: first + &last, is_cut: false });
    }

    #[tokio::test]
    async fn a_long_patch_is_cut_between_characters() {
        let patch = read(part("f", "éé").as_bytes(), &[], 23).await.unwrap();
        assert_eq!(patch, Patch { text: "diff --git a/f b/f\n+é".into(), is_cut: true });
    }
}
