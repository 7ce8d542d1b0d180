//! Serves one request at a time, and keeps listening for a cancel meanwhile.

use std::io::Write;
use std::path::Path;

use futures_util::future::OptionFuture;
use serde_json::json;
use sprag_config::NonokaSettings;
use sprag_core::{MAX_JSON_VALUES, Usage, has_too_many_values};
use sprag_engine::{Engine, Environment, Error};
use tokio::io::AsyncRead;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::dispatch::Dispatcher;
use crate::error::BridgeError;
use crate::request::{Chat, Request, Role};
use crate::response::Response;
use crate::wire::{Line, Lines, MAX_LINE_BYTES, Output};
use crate::{one_shot, session};

/// A prompt that nonoka's hosts send to have the settings read again.
const RELOAD: &str = "__NONOKA_RELOAD_CONFIG__";

/// Serves until the input closes or `stop` completes; either cancels the running request.
/// `directory` is for requests that name none. A write to `output` must not block, or the session would wait for it.
pub async fn serve(
    env: Environment,
    directory: &Path,
    input: impl AsyncRead + Unpin,
    output: impl Write + Send + 'static,
    stop: impl Future<Output = ()>,
) {
    let bridge = Bridge { env, directory, engine: OnceCell::new(), output: Output::new(output) };
    let (mut lines, mut stop, mut is_open) = (Lines::new(input), std::pin::pin!(stop), true);
    let (mut running, mut cancel) = (None, CancellationToken::new());
    while is_open || running.is_some() {
        let line = tokio::select! {
            biased;
            Some(()) = OptionFuture::from(running.as_mut()) => {
                running = None;
                continue;
            }
            () = &mut stop, if is_open => None,
            line = lines.next(), if is_open => line,
        };
        is_open = line.is_some();
        match line.map_or(Ok(Request::Cancel), read) {
            Ok(Request::Cancel) => cancel.cancel(),
            Ok(Request::Chat(_)) if running.is_some() => {
                bridge.output.emit(
                    BridgeError::new("turn_in_progress", "wait for `finish`, or send `cancel`").retryable().event(),
                );
            }
            Ok(Request::Chat(chat)) => {
                cancel = CancellationToken::new();
                running = Some(Box::pin(bridge.chat(chat, cancel.clone())));
            }
            Err(error) => bridge.output.emit(error.event()),
        }
    }
    if let Some(engine) = bridge.engine.get() {
        engine.shutdown().await;
    }
}

fn read(line: Line) -> Result<Request, BridgeError> {
    match line {
        Line::Whole(line) if !has_too_many_values(&line) => Request::parse(line),
        Line::Whole(_) | Line::TooLarge => {
            let error = BridgeError::new(
                "frame_too_large",
                format!(
                    "a line is at most {} MiB and {MAX_JSON_VALUES} JSON values; send less history",
                    MAX_LINE_BYTES >> 20
                ),
            );
            Err(error.retryable().with(json!({"max_frame_bytes": MAX_LINE_BYTES})))
        }
    }
}

struct Bridge<'a> {
    env: Environment,
    directory: &'a Path,
    /// Opened only once a request has been acknowledged.
    engine: OnceCell<Engine>,
    output: Output,
}

impl Bridge<'_> {
    async fn chat(&self, mut chat: Box<Chat>, cancel: CancellationToken) {
        self.output.emit(chat.ack());
        if let Err(error) = self.answer(&mut chat, &cancel).await {
            self.output.emit(error.event());
            self.output.emit(json!({"type": "finish", "finish_reason": "error", "usage": Usage::default(), "termination": error.termination()}));
        }
    }

    async fn answer(&self, chat: &mut Chat, cancel: &CancellationToken) -> Result<(), BridgeError> {
        let finish = |reason: &str| {
            self.output.emit(json!({"type": "finish", "finish_reason": reason, "usage": Usage::default()}))
        };
        let engine = self.engine.get_or_try_init(async || Engine::open(self.env.clone())).await?;
        let project = engine.open_project(&self.directory.join(chat.cwd.as_deref().unwrap_or("."))).await?;
        // These are the names under which hosts know Sprag itself.
        let model =
            chat.model.as_deref().filter(|model| !matches!(*model, "" | "default") && !model.starts_with("sprag/"));
        let model = model.map(str::parse).transpose().map_err(BridgeError::invalid)?;
        if one_shot::is_one_shot(chat) {
            let answered =
                cancel.run_until_cancelled(one_shot::answer(engine, &project.path, model, chat, &self.output)).await;
            return answered.unwrap_or_else(|| {
                finish("cancel");
                Ok(())
            });
        }
        if let Some(nonoka) = NonokaSettings::load(project.path.as_ref(), &self.env).map_err(Error::from)? {
            chat.apply(nonoka);
        }
        let chat = &*chat;
        let (session, name) = session::open(engine, &project, chat).await?;
        self.output.emit(json!({"type": "session_init", "session_id": name}));
        if chat.messages.last().is_some_and(|message| message.role == Role::User && message.text().trim() == RELOAD) {
            engine.settings(&project.path)?;
            self.output.emit(json!({"type": "text_delta", "text": "The settings are read again at every request."}));
            finish("stop");
            return Ok(());
        }
        let is_debugging = ["SPRAG_DEBUG", "NONOKA_DEBUG"].iter().any(|name| self.env.get(name) == Some("1"));
        let response = Response::begin(&session, &self.output, chat, is_debugging).await?;
        let start = Dispatcher { engine, session: &session, chat, model }.dispatch().await?;
        let stop_on_cancel = async {
            cancel.cancelled().await;
            session.as_host().cancel_once_begun(&start.message).await
        };
        tokio::select! {
            followed = response.follow(&start) => followed,
            Err(error) = stop_on_cancel => Err(error.into()),
        }
    }
}
