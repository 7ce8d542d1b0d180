//! Lets one client drive another's TUI. Each route becomes an event for the same caller's streams of that folder.

use std::num::NonZeroU32;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::routing::{MethodRouter, post};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sprag_server::{ApiError, Body, Caller, JsonResult};

use crate::directory::Directory;
use crate::projector::Frame;
use crate::shape::without_nulls;
use crate::state::OpenCode;

/// An event is kept in memory until the slowest stream has sent it.
const MAX_EVENT_BYTES: usize = 1 << 20;
const DEFAULT_TOAST_MILLIS: u32 = 5000;

#[derive(Deserialize)]
#[serde(tag = "type", content = "properties")]
pub(super) enum Event {
    #[serde(rename = "tui.prompt.append")]
    Append(Text),
    #[serde(rename = "tui.command.execute")]
    Execute(Command),
    #[serde(rename = "tui.toast.show")]
    Toast(Toast),
    #[serde(rename = "tui.session.select")]
    Select(Selection),
}

#[derive(Deserialize)]
pub(super) struct Text {
    text: String,
}

#[derive(Deserialize)]
pub(super) struct Command {
    command: String,
}

#[derive(Deserialize)]
pub(super) struct Toast {
    title: Option<String>,
    message: String,
    variant: Variant,
    duration: Option<NonZeroU32>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Variant {
    Info,
    Success,
    Warning,
    Error,
}

#[derive(Deserialize)]
pub(super) struct Selection {
    #[serde(rename = "sessionID")]
    session: String,
}

/// The TUIs that a request reaches.
pub(super) struct Tuis {
    app: OpenCode,
    caller: Caller,
    directory: String,
}

impl FromRequestParts<OpenCode> for Tuis {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &OpenCode) -> Result<Self, ApiError> {
        let Directory(directory) = Directory::from_request_parts(parts, app).await?;
        Ok(Self { app: app.clone(), caller: Caller::from_request_parts(parts, app).await?, directory })
    }
}

impl Tuis {
    /// As in OpenCode, the answer does not say whether any TUI was listening.
    async fn send(&self, event: Event) -> JsonResult<bool> {
        let frame = match event {
            Event::Append(Text { text }) => Frame::new("tui.prompt.append", json!({"text": text})),
            Event::Execute(Command { command }) => Frame::new("tui.command.execute", json!({"command": command})),
            Event::Toast(Toast { title, message, variant, duration }) => {
                let duration = duration.map_or(DEFAULT_TOAST_MILLIS, Into::into);
                let toast = json!({"title": title, "message": message, "variant": variant, "duration": duration});
                Frame::new("tui.toast.show", without_nulls(toast))
            }
            Event::Select(Selection { session }) => {
                self.caller.session(&self.app.engine, &session).await?;
                Frame::new("tui.session.select", json!({"sessionID": session}))
            }
        };
        if frame.properties.to_string().len() > MAX_EVENT_BYTES {
            return Err(ApiError::invalid(format!(
                "the event is over {} MiB; name a file instead",
                MAX_EVENT_BYTES >> 20
            )));
        }
        self.app.subscribers.broadcast(&self.directory, self.caller.principal.as_deref(), frame);
        Ok(Json(true))
    }
}

pub(super) async fn publish(tuis: Tuis, Body(event): Body<Event>) -> JsonResult<bool> {
    tuis.send(event).await
}

pub(super) async fn append_prompt(tuis: Tuis, Body(text): Body<Text>) -> JsonResult<bool> {
    tuis.send(Event::Append(text)).await
}

pub(super) async fn show_toast(tuis: Tuis, Body(toast): Body<Toast>) -> JsonResult<bool> {
    tuis.send(Event::Toast(toast)).await
}

pub(super) async fn select_session(tuis: Tuis, Body(selection): Body<Selection>) -> JsonResult<bool> {
    tuis.send(Event::Select(selection)).await
}

/// This route takes a command by the name of its key binding, such as `messages_page_up` for `session.page.up`.
pub(super) async fn execute_command(tuis: Tuis, Body(Command { command }): Body<Command>) -> JsonResult<bool> {
    let command = match command.split_once('_') {
        Some(("messages" | "session", rest)) => format!("session.{}", rest.replace('_', ".")),
        Some(("agent", rest)) => format!("agent.{rest}"),
        _ => command,
    };
    tuis.send(Event::Execute(Command { command })).await
}

/// A route that stands for one command.
pub(super) fn command(name: &'static str) -> MethodRouter<OpenCode> {
    post(async move |tuis: Tuis| tuis.send(Event::Execute(Command { command: name.into() })).await)
}
