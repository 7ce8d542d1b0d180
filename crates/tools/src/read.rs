//! The `read` tool.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read as _};

use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use sprag_core::{CallStatus, ContentId, Outcome, Seen, ToolDetail};
use sprag_workspace::{Located, Workspace, looks_binary};

use crate::{CheckedMedia, MAX_IMAGE_FILE_BYTES, ToolError, Tools, media_type, notebook};

const DEFAULT_LINES: usize = 2000;
const MAX_LINE_BYTES: usize = 2000;
const MAX_RESULT_BYTES: usize = 50 * 1024;
/// A larger file is known by its first bytes, one more than this. No file that the tools can write has that hash.
const MAX_HASHED_BYTES: u64 = sprag_workspace::MAX_FILE_BYTES;
/// How far into a file a read looks for its first line.
const MAX_SCANNED_BYTES: u64 = 1 << 30;
/// How far past a page the lines of a file are counted.
const MAX_COUNTED_BYTES: u64 = 64 << 20;
const MAX_FOLDER_ENTRIES: usize = 100_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Read {
    pub(crate) file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Read {
    pub(crate) fn run(&self, tools: &Tools, permitted: &str) -> Result<Outcome, ToolError> {
        let located = tools.locate_again(&self.file_path, permitted)?;
        tools.check_exists(&located)?;
        let outcome = read_file(&tools.workspace, &located, self.offset, self.limit)?;
        // An image in the history would make a model that takes no images refuse every later request.
        if !outcome.media.is_empty() && !tools.takes_images {
            let name = located.name();
            return Err(ToolError::new(format!(
                "{name} is binary, and this model is not known to see images or PDFs."
            )));
        }
        Ok(outcome)
    }
}

/// A page of a text file or a folder, or an image or PDF whole. Blocks.
pub fn read_file(
    workspace: &Workspace,
    located: &Located,
    offset: Option<usize>,
    limit: Option<usize>,
) -> Result<Outcome, ToolError> {
    let name = located.name();
    if located.absolute().is_dir() {
        return Ok(Outcome::new(CallStatus::Completed, page(listing(located)?.as_bytes(), "folder", offset, limit)?));
    }
    let mut file = workspace.open_file(located)?.take(MAX_SCANNED_BYTES);
    let mut head = Vec::new();
    file.by_ref().take(MAX_HASHED_BYTES + 1).read_to_end(&mut head)?;
    let seen = Seen { path: name.into(), content: ContentId::of(&head) };
    let detail = ToolDetail::Read { seen, loaded: Vec::new() };
    if media_type(&head).is_some() {
        return Ok(Outcome { detail, ..read_media(name, head.chain(file))? });
    }
    if looks_binary(sprag_core::decode_text(&head[..head.len().min(8192)]).as_bytes()) {
        return Err(binary(located));
    }
    if let Some(cells) = name.ends_with(".ipynb").then(|| notebook::cells(&head)).flatten() {
        let text = page(cells.as_bytes(), "notebook", offset, limit)? + notebook::NOTE;
        return Ok(Outcome { detail, ..Outcome::new(CallStatus::Completed, text) });
    }
    let mut decoding = DecodeReaderBytesBuilder::new();
    let content = decoding.utf8_passthru(true).strip_bom(true).build(head.chain(file));
    let text = page(BufReader::new(content), "file", offset, limit)?;
    Ok(Outcome { detail, ..Outcome::new(CallStatus::Completed, text) })
}

fn binary(file: &Located) -> ToolError {
    ToolError::new(format!("{} is a binary file, which read cannot show.", file.name()))
}

fn read_media(name: &str, file: impl io::Read) -> Result<Outcome, ToolError> {
    let mut bytes = Vec::new();
    file.take(MAX_IMAGE_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let checked = CheckedMedia::new(name, bytes)
        .map_err(|error| ToolError::caused_by(format!("{name} cannot be shown: {error}."), error))?;
    let text = checked.announcement(name);
    Ok(Outcome { media: vec![checked.media], ..Outcome::new(CallStatus::Completed, text) })
}

fn page(mut lines: impl BufRead, what: &str, offset: Option<usize>, limit: Option<usize>) -> Result<String, ToolError> {
    let first = offset.unwrap_or(1).max(1);
    let limit = limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES);
    for passed in 0..first - 1 {
        if lines.skip_until(b'\n')? == 0 {
            return Err(ToolError::new(format!("offset {first} is past the end: the {what} has {passed} lines.")));
        }
    }
    let (mut page, mut line, mut is_utf8) = (String::new(), Vec::new(), true);
    for number in first.. {
        let Some(is_cut) = next_line(&mut lines, &mut line)? else { break };
        if number - first == limit || page.len() >= MAX_RESULT_BYTES {
            let (mut rest, mut total) = (lines.by_ref().take(MAX_COUNTED_BYTES), number);
            while rest.skip_until(b'\n')? > 0 {
                total += 1;
            }
            let bound = if rest.limit() == 0 { "at least " } else { "" };
            write!(page, "(There is more: {bound}{total} lines in all. Continue with offset {number}.)")?;
            break;
        }
        is_utf8 &= !str::from_utf8(&line).is_err_and(|error| !is_cut || error.error_len().is_some());
        writeln!(page, "{number}: {}{}", line.to_str_lossy(), if is_cut { " … (line cut)" } else { "" })?;
    }
    if !is_utf8 {
        page +=
            "(The file is not UTF-8. \u{fffd} stands for bytes that an edit must leave alone. iconv can show them.)";
    }
    if page.is_empty() {
        page = if first == 1 {
            format!("(The {what} is empty.)")
        } else {
            format!("(The {what} ends before line {first}.)")
        };
    }
    Ok(page)
}

/// Reads a bounded line without its ending, and says whether it was cut. `None` at the end of the input.
fn next_line(lines: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<Option<bool>> {
    line.clear();
    if lines.take(MAX_LINE_BYTES as u64).read_until(b'\n', line)? == 0 {
        return Ok(None);
    }
    let is_cut = line.pop_if(|byte| *byte == b'\n').is_none() && lines.skip_until(b'\n')? > 1;
    line.pop_if(|byte| *byte == b'\r');
    Ok(Some(is_cut))
}

fn listing(folder: &Located) -> io::Result<String> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder.absolute())?.take(MAX_FOLDER_ENTRIES) {
        let entry = entry?;
        let mark = if entry.path().is_dir() { "/" } else { "" };
        names.push(format!("{}{mark}\n", entry.file_name().to_string_lossy()));
    }
    names.sort();
    Ok(names.concat())
}
