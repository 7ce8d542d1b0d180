//! The files that a server has open, kept in step with the disk.

use std::path::{Path, PathBuf};

use async_lsp::ServerSocket;
use async_lsp::lsp_types::notification::{
    DidChangeTextDocument, DidCloseTextDocument, DidOpenTextDocument, DidSaveTextDocument,
};
use async_lsp::lsp_types::{
    DidChangeTextDocumentParams, DidCloseTextDocumentParams, DidOpenTextDocumentParams, DidSaveTextDocumentParams,
    TextDocumentContentChangeEvent, TextDocumentIdentifier, TextDocumentItem, Url, VersionedTextDocumentIdentifier,
};
use serde_json::Value;

use crate::LspError;

/// Beyond this, the file that was used longest ago is closed.
const MAX_OPEN_FILES: usize = 32;
const MAX_FILE_BYTES: u64 = 2 << 20;

pub(crate) struct Documents {
    socket: ServerSocket,
    /// The most recently used comes last.
    open: Vec<(PathBuf, String)>,
    /// Shared by all files, so that a version is never used twice, even for a file that is opened again.
    version: i32,
}

impl Documents {
    pub(crate) fn new(socket: ServerSocket) -> Self {
        Self { socket, open: Vec::new(), version: 0 }
    }

    /// Catches up with whatever commands, an undo or the user did to the open files, other than `except`.
    pub(crate) async fn refresh(&mut self, except: &[PathBuf]) -> Result<(), LspError> {
        let others: Vec<_> =
            self.open.iter().map(|(path, _)| path).filter(|it| !except.contains(it)).cloned().collect();
        for path in others {
            match read(&path).await {
                Some(text) if self.has(&path, &text) => {}
                Some(text) => drop(self.send(&path, text)?),
                None => drop(self.close(&path)?),
            }
        }
        Ok(())
    }

    pub(crate) fn has(&self, path: &Path, text: &str) -> bool {
        self.open.iter().any(|(open, sent)| open == path && sent == text)
    }

    /// Opens or changes a file, and returns its new version.
    pub(crate) fn send(&mut self, path: &Path, text: String) -> Result<i32, LspError> {
        self.version += 1;
        let (uri, version) = (uri(path), self.version);
        if self.forget(path) {
            let whole = TextDocumentContentChangeEvent { range: None, range_length: None, text: text.clone() };
            self.socket.notify::<DidChangeTextDocument>(DidChangeTextDocumentParams {
                text_document: VersionedTextDocumentIdentifier { uri, version },
                content_changes: vec![whole],
            })?;
        } else {
            let text_document = TextDocumentItem { uri, language_id: language_of(path), version, text: text.clone() };
            self.socket.notify::<DidOpenTextDocument>(DidOpenTextDocumentParams { text_document })?;
        }
        self.open.push((path.into(), text));
        if self.open.len() > MAX_OPEN_FILES {
            self.close(&self.open[0].0.clone())?;
        }
        Ok(version)
    }

    pub(crate) fn save(&self, path: &Path) -> Result<(), LspError> {
        let text_document = TextDocumentIdentifier { uri: uri(path) };
        Ok(self.socket.notify::<DidSaveTextDocument>(DidSaveTextDocumentParams { text_document, text: None })?)
    }

    /// Whether it was open.
    pub(crate) fn close(&mut self, path: &Path) -> Result<bool, LspError> {
        let was_open = self.forget(path);
        if was_open {
            let text_document = TextDocumentIdentifier { uri: uri(path) };
            self.socket.notify::<DidCloseTextDocument>(DidCloseTextDocumentParams { text_document })?;
        }
        Ok(was_open)
    }

    fn forget(&mut self, path: &Path) -> bool {
        self.open.iter().position(|(open, _)| open == path).map(|index| self.open.remove(index)).is_some()
    }
}

/// `None` for what is gone, too large, or not UTF-8.
pub(crate) async fn read(path: &Path) -> Option<String> {
    tokio::fs::metadata(path).await.ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)?;
    let text = tokio::fs::read_to_string(path).await.ok()?;
    Some(text.trim_start_matches('\u{feff}').into())
}

pub(crate) fn uri(path: &Path) -> Url {
    Url::from_file_path(path).expect("a workspace's paths are absolute")
}

/// Servers escape URIs in their own ways, so files are compared by path.
pub(crate) fn path_of(uri: &Value) -> Option<PathBuf> {
    Url::parse(uri.as_str()?).ok()?.to_file_path().ok()
}

/// The protocol's name for a file's language, which for most is the extension.
fn language_of(path: &Path) -> String {
    let extension = path.extension().or(path.file_name()).unwrap_or_default().to_string_lossy().to_lowercase();
    match &*extension {
        "rs" => "rust",
        "py" | "pyi" => "python",
        "ts" | "mts" | "cts" => "typescript",
        "tsx" => "typescriptreact",
        "js" | "mjs" | "cjs" => "javascript",
        "jsx" => "javascriptreact",
        "h" | "cc" | "cxx" | "hh" | "hpp" | "hxx" => "cpp",
        "cs" => "csharp",
        "ex" | "exs" => "elixir",
        "hs" => "haskell",
        "kt" | "kts" => "kotlin",
        "md" => "markdown",
        "ml" | "mli" => "ocaml",
        "rb" => "ruby",
        "sh" | "bash" => "shellscript",
        "tf" => "terraform",
        "yml" => "yaml",
        other => other,
    }
    .into()
}
