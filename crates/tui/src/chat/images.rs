//! Images that are dropped on the terminal or pasted from the clipboard. Each becomes a mention of its file.

use std::path::{Path, PathBuf};

use url::Url;

use super::operations::OperationResult;
use super::{Chat, clipboard, completion};

const EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];
/// A longer paste is not looked at for paths.
const MAX_DROP_BYTES: usize = 64 << 10;

impl Chat {
    /// A terminal pastes the paths of the files that are dropped on it.
    pub(super) fn paste(&mut self, text: &str) {
        match dropped_images(text).filter(|_| !self.editor.shown().starts_with('!')) {
            Some(images) => images.iter().for_each(|image| self.attach_image(image)),
            None => self.editor.paste(text),
        }
    }

    pub(super) fn paste_from_clipboard(&mut self) {
        let env = self.engine.env().clone();
        self.operations.add(async move { clipboard::image(&env).await.map(OperationResult::Image) });
    }

    pub(super) fn attach_image(&mut self, image: &Path) {
        let name = image.file_name().unwrap_or_default().to_string_lossy();
        self.editor.insert_image(&name, completion::mention(&image.to_string_lossy()));
    }
}

/// `None` unless the text is nothing but the absolute paths of images: one as it is, or several quoted or escaped.
fn dropped_images(text: &str) -> Option<Vec<PathBuf>> {
    let text = Some(text.trim()).filter(|text| !text.is_empty() && text.len() <= MAX_DROP_BYTES)?;
    let lines = || text.split(['\r', '\n']).filter(|line| !line.is_empty()).map(image_at).collect();
    let words = || shlex::split(text).filter(|words| !words.is_empty())?.iter().map(|word| image_at(word)).collect();
    Option::or_else(lines(), words)
}

fn image_at(word: &str) -> Option<PathBuf> {
    let path = if word.starts_with("file:") { Url::parse(word).ok()?.to_file_path().ok()? } else { word.into() };
    let (text, extension) = (path.to_str()?, path.extension()?.to_str()?.to_lowercase());
    let is_image = path.is_absolute() && EXTENSIONS.contains(&&*extension) && path.is_file();
    let can_be_mentioned = completion::mentions(&completion::mention(text)).next().is_some_and(|[it, _]| it == text);
    (is_image && can_be_mentioned && !text.contains(char::is_control)).then_some(path)
}
