//! Requests to the engine, done one after another while the interface goes on.

use std::collections::VecDeque;
use std::pin::Pin;

use sprag_core::MessageId;
use sprag_engine::{Error, McpPrompt};
use tempfile::TempPath;
use tokio::task::JoinHandle;

use crate::row::Row;

pub(super) enum OperationResult {
    /// This chat has started or resumed these turns.
    Started(Vec<MessageId>),
    /// The message was refused. Its text goes back to the editor.
    SendFailed(String, Error),
    /// Rows to print, if there are any.
    Rows(Vec<Row>),
    /// What the MCP servers offer as commands, and rows to print.
    Prompts(Vec<McpPrompt>, Vec<Row>),
    /// An undo waits for the person to decide on these files.
    Unattributed(Vec<String>),
    /// The clipboard's image has been saved here.
    Image(TempPath),
}

type Operation = Pin<Box<dyn Future<Output = Result<OperationResult, Error>> + Send>>;

#[derive(Default)]
pub(super) struct Operations {
    running: Option<JoinHandle<Result<OperationResult, Error>>>,
    waiting: VecDeque<Operation>,
}

impl Operations {
    pub(super) fn add(&mut self, operation: impl Future<Output = Result<OperationResult, Error>> + Send + 'static) {
        self.waiting.push_back(Box::pin(operation));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_none() && self.waiting.is_empty()
    }

    /// `None` if there is no operation. Cancel-safe.
    pub(super) async fn next(&mut self) -> Option<Result<OperationResult, Error>> {
        if self.running.is_none() {
            self.running = self.waiting.pop_front().map(tokio::spawn);
        }
        let result = self.running.as_mut()?.await;
        self.running = None;
        Some(result.map_err(Error::from).flatten())
    }
}
