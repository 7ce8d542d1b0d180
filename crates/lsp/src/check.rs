//! Gets the errors of a file's present text, and never those of an earlier one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_lsp::ErrorCode;
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::LspError;
use crate::client::Client;
use crate::connection::{ExecuteCommand, Ping, PullDiagnostics};
use crate::diagnostics::{Diagnostic, MAX_ERRORS, errors_in};
use crate::documents::{read, uri};
use crate::readiness::wait_until_loaded;

/// A server may push its findings in parts, so the later ones get this long to arrive.
const SETTLE: Duration = Duration::from_millis(200);
/// How long a pull may lag behind a push before the push is taken instead.
const PULL_GRACE: Duration = Duration::from_millis(500);
const PULL_AGAIN: Duration = Duration::from_millis(100);
const PING_WAIT: Duration = Duration::from_millis(300);
const TSSERVER: &str = "typescript.tsserverRequest";

impl Client {
    /// The errors of each file that can be read.
    pub(crate) async fn check(&mut self, files: &[PathBuf]) -> Result<Vec<(PathBuf, Vec<Diagnostic>)>, LspError> {
        // While it loads, such a server finds no error in anything.
        if self.readiness.borrow().reports_status() && !wait_until_loaded(&self.readiness).await {
            return Err(LspError::Query("it is still loading the project".into()));
        }
        self.pushed.send_modify(|pushed| pushed.awaited.clear());
        self.documents.refresh(files).await?;
        // A push without a version could be about any text. Closing the file ends the server's work on the old one.
        let tells_versions_apart = self.answers_pulls || self.is_tsserver() || self.pushed.borrow().names_versions;
        let (mut texts, mut has_closed) = (Vec::new(), false);
        for file in files {
            let text = read(file).await;
            // Nor need a server push again for a text that it has already seen.
            if !tells_versions_apart || text.as_ref().is_none_or(|text| self.documents.has(file, text)) {
                has_closed |= self.documents.close(file)?;
            }
            texts.extend(text.map(|text| (file, text)));
        }
        if has_closed {
            let _ = timeout(PING_WAIT, self.socket.request::<Ping>(json!({}))).await;
        }
        let files: Vec<_> = texts.iter().map(|(file, _)| *file).collect();
        for (file, text) in texts {
            // Under the lock, so that a quick answer finds the file awaited.
            let mut sent = Ok(());
            self.pushed.send_modify(|pushed| {
                sent = self.documents.send(file, text).map(|it| drop(pushed.awaited.insert(file.clone(), (it, None))));
            });
            sent?;
            if !matches!(self.capabilities["textDocumentSync"]["save"], Value::Null | Value::Bool(false)) {
                self.documents.save(file)?;
            }
        }
        let found = try_join_all(files.iter().map(|file| self.errors(file))).await?;
        self.answers_pulls |= found.iter().any(|(_, was_pulled)| *was_pulled);
        Ok(files.into_iter().cloned().zip(found.into_iter().map(|(errors, _)| errors)).collect())
    }

    /// Also says whether they were pulled.
    async fn errors(&self, file: &Path) -> Result<(Vec<Diagnostic>, bool), LspError> {
        if self.is_tsserver() {
            return Ok((self.ask_tsserver(file).await?, true));
        }
        if self.answers_pulls {
            return Ok((self.pull(file).await?, true));
        }
        if matches!(self.capabilities["diagnosticProvider"], Value::Null | Value::Bool(false)) {
            return Ok((self.await_push(file, SETTLE).await, false));
        }
        // Some servers offer pulls, and then only push.
        tokio::select! {
            Ok(errors) = self.pull(file) => Ok((errors, true)),
            errors = self.await_push(file, PULL_GRACE) => Ok((errors, false)),
        }
    }

    async fn await_push(&self, file: &Path, settle: Duration) -> Vec<Diagnostic> {
        let _ = self.pushed.subscribe().wait_for(|pushed| pushed.errors(file).is_some()).await;
        sleep(settle).await;
        self.pushed.borrow().errors(file).cloned().unwrap_or_default()
    }

    async fn pull(&self, file: &Path) -> Result<Vec<Diagnostic>, LspError> {
        loop {
            match self.socket.request::<PullDiagnostics>(json!({"textDocument": {"uri": uri(file)}})).await {
                Err(async_lsp::Error::Response(refusal))
                    if [ErrorCode::SERVER_CANCELLED, ErrorCode::CONTENT_MODIFIED].contains(&refusal.code) => {}
                report => return Ok(errors_in(&report?["items"])),
            }
            sleep(PULL_AGAIN).await;
        }
    }

    fn is_tsserver(&self) -> bool {
        self.capabilities["executeCommandProvider"]["commands"]
            .as_array()
            .is_some_and(|it| it.contains(&TSSERVER.into()))
    }

    /// typescript-language-server pushes in parts, seconds apart and without versions, but passes questions on.
    async fn ask_tsserver(&self, file: &Path) -> Result<Vec<Diagnostic>, LspError> {
        let mut errors = Vec::new();
        for question in ["syntacticDiagnosticsSync", "semanticDiagnosticsSync"] {
            let command = json!({"command": TSSERVER, "arguments": [question, {"file": uri(file)}]});
            let answer = self.socket.request::<ExecuteCommand>(command).await?;
            let found = answer["body"].as_array().into_iter().flatten().filter(|it| it["category"] == "error");
            errors.extend(found.take(MAX_ERRORS).filter_map(|it| {
                Diagnostic::new(it["start"]["line"].as_u64()?, it["start"]["offset"].as_u64()?, &it["text"])
            }));
        }
        Ok(errors)
    }
}
