//! A server's process, the opening handshake, and what a server may ask of us.

use std::future::ready;
use std::ops::ControlFlow;

use async_lsp::lsp_types::notification::{DidChangeConfiguration, Initialized, Notification, PublishDiagnostics};
use async_lsp::lsp_types::request::Request;
use async_lsp::lsp_types::{DidChangeConfigurationParams, InitializedParams};
use async_lsp::router::Router;
use async_lsp::{ErrorCode, MainLoop, ResponseError, ServerSocket};
use serde_json::{Value, json};
use sprag_core::{RPC_PAST_LIMITS, RPC_REFUSED_METHOD};
use sprag_process::Guarded;
use tokio::process::Command;
use tokio::sync::watch;
use tokio_util::codec::FramedRead;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};
use tokio_util::io::StreamReader;

use crate::diagnostics::Pushed;
use crate::documents::uri;
use crate::frames::Frames;
use crate::readiness::Readiness;
use crate::{Launch, LspError};

/// How much of a server's stderr is shown, to say why it stopped.
const MAX_STDERR_CHARS: usize = 300;

/// Declares a request in plain JSON, so that an oddity in a field that we ignore cannot fail it.
macro_rules! request {
    ($name:ident, $method:literal) => {
        pub(crate) enum $name {}

        impl Request for $name {
            type Params = Value;
            type Result = Value;
            const METHOD: &'static str = $method;
        }
    };
}

request!(Initialize, "initialize");
request!(PullDiagnostics, "textDocument/diagnostic");
request!(ExecuteCommand, "workspace/executeCommand");
request!(Definition, "textDocument/definition");
request!(References, "textDocument/references");
request!(FileSymbols, "textDocument/documentSymbol");
request!(ProjectSymbols, "workspace/symbol");
// No server knows it. Its refusal shows that all that was sent before has been read.
request!(Ping, "$/sprag/ping");

pub(crate) struct Connection(MainLoop<Router<()>>);

impl Connection {
    pub(crate) fn new(
        launch: &Launch,
        pushed: watch::Sender<Pushed>,
        readiness: watch::Sender<Readiness>,
    ) -> (Self, ServerSocket) {
        let (options, folders) = (Value::from(launch.initialization.clone()), folders(launch));
        let mut router = Router::new(());
        router.unhandled_notification(move |(), notification| {
            if notification.method == PublishDiagnostics::METHOD {
                pushed.send_if_modified(|pushed| pushed.receive(&notification.params).is_some());
            }
            readiness.send_if_modified(|readiness| readiness.receive(&notification.method, &notification.params));
            ControlFlow::Continue(())
        });
        router.unhandled_request(move |(), request| {
            ready(match &*request.method {
                "workspace/configuration" => {
                    let items = request.params["items"].as_array().into_iter().flatten();
                    Ok(items.map(|item| section(&options, item["section"].as_str().unwrap_or("")).clone()).collect())
                }
                "workspace/workspaceFolders" => Ok(folders.clone()),
                "client/registerCapability"
                | "client/unregisterCapability"
                | "window/showMessageRequest"
                | "window/workDoneProgress/create"
                | "workspace/diagnostic/refresh" => Ok(Value::Null),
                RPC_REFUSED_METHOD => {
                    let message = request.params["message"].as_str().unwrap_or_default();
                    Err(ResponseError::new(ErrorCode(RPC_PAST_LIMITS), message))
                }
                _ => Err(ResponseError::new(ErrorCode::METHOD_NOT_FOUND, "Sprag does not offer this")),
            })
        });
        let (main_loop, socket) = MainLoop::new_client(|_| router);
        (Self(main_loop), socket)
    }

    /// Runs the server until it fails, which says why, or until `stop`. Either way its processes are gone.
    pub(crate) async fn run(self, launch: &Launch, stop: impl Future<Output = ()>) -> Result<(), String> {
        let (process, stdin, stdout, stderr) =
            Guarded::spawn_piped(&mut command(launch)).map_err(|error| format!("it cannot be started: {error}"))?;
        let input = StreamReader::new(FramedRead::new(stdout, Frames::new()));
        let ended = tokio::select! {
            ended = self.0.run(input.compat(), stdin.compat_write()) => ended,
            () = stop => Ok(()),
        };
        let Err(error) = ended else {
            process.end().await;
            return Ok(());
        };
        drop(process);
        let why = match error {
            async_lsp::Error::Eof => "it exited".into(),
            async_lsp::Error::Io(error) if error.kind() == std::io::ErrorKind::BrokenPipe => "it exited".into(),
            error => format!("{:.300}", error.to_string()),
        };
        let stderr = stderr.text().await.split_whitespace().collect::<Vec<_>>().join(" ");
        Err(if stderr.is_empty() { why } else { format!("{why} ({stderr:.MAX_STDERR_CHARS$})") })
    }
}

fn command(launch: &Launch) -> Command {
    let mut words = launch.wrapper.iter().map(AsRef::as_ref).chain([launch.program.as_os_str()]);
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).args(launch.command.iter().skip(1));
    command.current_dir(&launch.root).env_clear().envs(launch.env.iter().cloned());
    command
}

/// Returns the server's answer, with its name and capabilities.
pub(crate) async fn initialize(socket: &ServerSocket, launch: &Launch) -> Result<Value, LspError> {
    let hello = json!({
        "processId": null,
        "clientInfo": {"name": "sprag", "version": env!("CARGO_PKG_VERSION")},
        "rootUri": uri(&launch.root),
        "workspaceFolders": folders(launch),
        "initializationOptions": launch.initialization,
        "capabilities": {
            "workspace": {"configuration": true, "workspaceFolders": true, "symbol": {}},
            "window": {"workDoneProgress": true},
            "experimental": {"serverStatusNotification": true},
            "textDocument": {
                "synchronization": {"didSave": true},
                "publishDiagnostics": {"versionSupport": true},
                "diagnostic": {},
                "definition": {},
                "references": {},
                "documentSymbol": {"hierarchicalDocumentSymbolSupport": true},
            },
        },
    });
    let answer = socket.request::<Initialize>(hello).await?;
    socket.notify::<Initialized>(InitializedParams {})?;
    // Some servers do nothing until they have heard of their settings.
    let settings = launch.initialization.clone().into();
    socket.notify::<DidChangeConfiguration>(DidChangeConfigurationParams { settings })?;
    Ok(answer)
}

fn folders(launch: &Launch) -> Value {
    json!([{"uri": uri(&launch.root), "name": launch.root.file_name().unwrap_or_default().to_string_lossy()}])
}

/// The part of the options that a dotted name leads to. A server that asks by its own name gets them all.
fn section<'a>(options: &'a Value, name: &str) -> &'a Value {
    match name.split('.').try_fold(options, |options, key| options.get(key)) {
        Some(found) => found,
        None if name.contains('.') => &Value::Null,
        None => options,
    }
}
