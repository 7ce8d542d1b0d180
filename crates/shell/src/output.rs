//! Reads a command's spooled output: as it grows, and once more for the report.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use sprag_core::Mask;

use crate::spool::{Status, create_parents, create_private};
use crate::{CommandResult, Sandbox, ShellError, fold_terminal_output};

/// How much of the beginning a cut report keeps.
const REPORT_HEAD_BYTES: usize = 10_000;
/// How much of the end it keeps. Failures and summaries come last, so the end gets more.
const REPORT_TAIL_BYTES: usize = 20_000;
/// Output beyond this is cut, and goes to the artifact.
const REPORT_BYTES: usize = REPORT_HEAD_BYTES + REPORT_TAIL_BYTES;
/// The most live output in one piece. The rest waits for the next.
const LIVE_PIECE_BYTES: u64 = 16 * 1024;
/// The most live output of one call. The rest is seen only in the report and the artifact.
const LIVE_TOTAL_BYTES: u64 = 256 * 1024;

/// The line that stands for what was dropped.
pub(crate) fn gap_marker(bytes: u64) -> String {
    format!("\n[... {bytes} bytes left out ...]\n")
}

/// Follows the output file from its start.
pub(crate) struct LiveOutput {
    path: PathBuf,
    offset: u64,
}

impl LiveOutput {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, offset: 0 }
    }

    /// What is new. A character that has only partly arrived is left for next time.
    pub(crate) fn next_piece(&mut self) -> Option<String> {
        let wanted = LIVE_PIECE_BYTES.min(LIVE_TOTAL_BYTES - self.offset);
        if wanted == 0 {
            return None;
        }
        let file = File::open(&self.path).ok()?;
        let mut bytes = vec![0; wanted as usize];
        let read = file.read_at(&mut bytes, self.offset).ok()?;
        let ending = bytes[..read].utf8_chunks().last()?.invalid();
        let unfinished = str::from_utf8(ending).is_err_and(|error| error.error_len().is_none());
        let whole = if unfinished { read - ending.len() } else { read };
        self.offset += whole as u64;
        (whole > 0).then(|| String::from_utf8_lossy(&bytes[..whole]).into_owned())
    }
}

/// Makes the report, and the artifact if the report cannot hold everything.
pub(crate) fn report(
    status: Status,
    spooled: &Path,
    mask: &Mask,
    artifact: &Path,
    sandbox: Option<&Sandbox>,
) -> Result<CommandResult, ShellError> {
    let Status { end, ended_at, total_bytes, git_put_back, journal_failed, refused_write } = status;
    let printed = if total_bytes == 0 { Vec::new() } else { fs::read(spooled).map_err(ShellError::file(spooled))? };
    let folded = fold_terminal_output(&printed, mask);
    let is_short = folded.len() <= REPORT_BYTES && String::from_utf8_lossy(&folded).len() <= REPORT_BYTES;
    let cut = !is_short || (printed.len() as u64) < total_bytes;
    let output = if cut {
        let save = || create_private(artifact)?.write_all(&folded);
        create_parents(artifact).and_then(|()| save()).map_err(ShellError::file(artifact))?;
        abridge(&folded, (total_bytes + folded.len() as u64).saturating_sub(printed.len() as u64))
    } else {
        String::from_utf8_lossy(&folded).into_owned()
    };
    let blocked = sandbox.is_some_and(|sandbox| sandbox.seems_to_have_blocked(&output));
    let sandbox = sandbox.filter(|_| blocked);
    let refusal = sandbox.and_then(|sandbox| sandbox.refusal_in(&output, refused_write.as_deref().map(Path::new)));
    Ok(CommandResult { end, ended_at, output, total_bytes, cut, blocked, refusal, git_put_back, journal_failed })
}

fn abridge(bytes: &[u8], total_bytes: u64) -> String {
    let (head, head_bytes) = fit(characters(&bytes[..bytes.len().min(REPORT_BYTES)]).into_iter(), REPORT_HEAD_BYTES);
    let tail = &bytes[bytes.len().saturating_sub(REPORT_BYTES).max(head_bytes as usize)..];
    let (tail, tail_bytes) = fit(characters(tail).into_iter().rev(), REPORT_TAIL_BYTES);
    let marker = gap_marker(total_bytes.saturating_sub(head_bytes + tail_bytes));
    head.chars().chain(marker.chars()).chain(tail.chars().rev()).collect()
}

/// Each character with the number of bytes that it stands for. Binary output triples in size as text.
fn characters(bytes: &[u8]) -> Vec<(char, usize)> {
    let chunks = bytes.utf8_chunks().flat_map(|chunk| {
        let invalid = (!chunk.invalid().is_empty()).then_some((char::REPLACEMENT_CHARACTER, chunk.invalid().len()));
        chunk.valid().chars().map(|c| (c, c.len_utf8())).chain(invalid)
    });
    chunks.collect()
}

/// As many characters as fit in `room`, and how many bytes of output they stand for.
fn fit(characters: impl Iterator<Item = (char, usize)>, room: usize) -> (String, u64) {
    let (mut text, mut covered) = (String::new(), 0);
    for (character, bytes) in characters {
        if text.len() + character.len_utf8() > room {
            break;
        }
        text.push(character);
        covered += bytes as u64;
    }
    (text, covered)
}
