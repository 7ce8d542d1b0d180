//! Turns the files that a user attaches into text and media for the model. They are read once, when sent.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::percent_decode_str;
use sprag_core::{
    Media, Mention, MentionedFile, MessageOptions, Outcome, Problem, Seen, Span, ToolDetail, decode_text,
};
use sprag_tools::{CheckedMedia, ToolError, attached, media_type};
use sprag_workspace::Workspace;
use url::Url;

use crate::{Error, MAX_MESSAGE_BYTES};

pub(crate) const MAX_ATTACHMENTS: usize = 100;

#[derive(Clone, Debug)]
pub struct Attachment {
    /// A `data:` URL, or a `file:` URL that may end in `?start=LINE&end=LINE`.
    pub url: String,
    pub mime: String,
    pub name: Option<String>,
    /// Where the message's text mentions it.
    pub span: Option<Span>,
}

impl Attachment {
    pub fn of_file(path: &std::path::Path) -> Result<Self, Error> {
        let refuse =
            |why: Problem| Error::Invalid(Problem::caused_by(format!("cannot attach {}: {why}", path.display()), why));
        let real = path.canonicalize().map_err(|error| refuse(Problem::of(error)))?;
        let url = Url::from_file_path(real).map_err(|()| refuse("it has no URL".into()))?;
        Ok(Self { url: url.into(), mime: "text/plain".into(), name: Some(path.display().to_string()), span: None })
    }

    /// Blocks. The sender chose the file, so no permission is asked. A named token is not the server's user, and so
    /// chooses only within the workspace.
    pub(crate) fn add_to(
        self,
        options: &mut MessageOptions,
        workspace: &Workspace,
        is_tokens: bool,
    ) -> Result<(), Error> {
        let name = self.name.clone().unwrap_or_else(|| "attachment".into());
        let refuse =
            |why: Problem| Error::Invalid(Problem::caused_by(format!("cannot attach {name:.200}: {why}"), why));
        let (text, media, url) = match self.url.strip_prefix("data:") {
            Some(data) => {
                let (text, media) = self.decode(data, &name).map_err(refuse)?;
                (text, media, format!("file:///{name}"))
            }
            None => {
                let url = Url::parse(&self.url).ok().filter(|url| url.scheme() == "file");
                let url = url.ok_or_else(|| refuse("only file: and data: URLs are read".into()))?;
                let (text, media) = match read(&url, workspace, is_tokens, &mut options.seen) {
                    Ok(read) => read,
                    // If a file that is only mentioned cannot be read, the model is told why, as it is by `read`.
                    Err(error) if self.span.is_some() => (error.to_string(), Vec::new()),
                    Err(error) => return Err(refuse(error.0)),
                };
                (text, media, self.url)
            }
        };
        if media.is_empty() {
            options.notes.push(format!("<file name={name:?}>\n{text}\n</file>"));
            options.mentions.push(Mention {
                name,
                file: Some(MentionedFile { url, mime: self.mime }),
                span: self.span,
            });
        } else if media.iter().any(|media| text != attached(&media.name)) {
            // The text says how the image differs from the file.
            options.notes.push(format!("<note>{text}</note>"));
        }
        options.media.extend(media);
        Ok(())
    }

    fn decode(&self, data: &str, name: &str) -> Result<(String, Vec<Media>), Problem> {
        let (header, payload) = data.split_once(',').ok_or("its data: URL has no comma")?;
        let mut bytes: Vec<u8> = percent_decode_str(payload).collect();
        if header.ends_with(";base64") {
            bytes = BASE64_STANDARD
                .decode(bytes)
                .map_err(|error| Problem::caused_by(format!("its base64 is damaged: {error}"), error))?;
        }
        if media_type(&bytes).is_some() || is_media(&self.mime) {
            let checked = CheckedMedia::new(name, bytes).map_err(Problem::of)?;
            Ok((checked.announcement(name), vec![checked.media]))
        } else if bytes.len() > MAX_MESSAGE_BYTES {
            Err(format!("it is over {} MiB; send a smaller one", MAX_MESSAGE_BYTES >> 20).into())
        } else if decode_text(&bytes).contains('\0') {
            Err("it is not text, a PNG, JPEG, GIF or WebP image, or a PDF".into())
        } else {
            Ok((decode_text(&bytes).into_owned(), Vec::new()))
        }
    }
}

pub(crate) fn is_media(mime: &str) -> bool {
    matches!(mime, "image/png" | "image/jpeg" | "image/gif" | "image/webp" | "application/pdf")
}

fn read(
    url: &Url,
    workspace: &Workspace,
    is_tokens: bool,
    all_seen: &mut Vec<Seen>,
) -> Result<(String, Vec<Media>), ToolError> {
    let path = url.to_file_path().map_err(|()| ToolError::new("The URL names no file on this machine."))?;
    let located = workspace.resolve(&path.to_string_lossy())?;
    if is_tokens && !located.absolute().starts_with(workspace.root()) {
        return Err(ToolError::new(
            "A token attaches only files of the session's folder. Send this one as a data: URL.",
        ));
    }
    if sprag_config::is_dotenv(&path) {
        sprag_config::Secrets::watch(workspace.root(), path.clone());
    }
    let line = |key: &str| url.query_pairs().find(|(name, _)| name == key)?.1.parse::<usize>().ok();
    let limit = line("end").map(|end| end.saturating_sub(line("start").unwrap_or(1)).saturating_add(1));
    let outcome = sprag_tools::read_file(workspace, &located, line("start"), limit)?;
    if let ToolDetail::Read { seen, .. } = outcome.detail {
        all_seen.push(seen);
    }
    Ok((outcome.text, outcome.media))
}

/// Checks the media of a result that was made elsewhere, and adds the notes about them to its text. Blocks.
pub(crate) fn check_media_of(outcome: &mut Outcome) {
    for note in check_media(&mut outcome.media) {
        outcome.text.extend(["\n", &note]);
    }
}

/// Scales down or removes what a provider would refuse, and returns a note for each change. Blocks.
pub(crate) fn check_media(media: &mut Vec<Media>) -> Vec<String> {
    let mut notes = Vec::new();
    for Media { mime, name, base64 } in std::mem::take(media) {
        match CheckedMedia::from_base64(&name, &base64) {
            Ok(checked) => {
                notes.extend(checked.note.is_some().then(|| format!("[{}]", checked.announcement("An image"))));
                media.push(checked.media);
            }
            Err(error) => notes.push(format!("[An attachment of type {mime:.80} cannot be shown: {error}.]")),
        }
    }
    notes
}
