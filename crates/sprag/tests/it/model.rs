//! A scripted Chat Completions server that, like the hosted ones, refuses an unpaired call.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub(crate) struct Step {
    reasoning: String,
    text: String,
    calls: Vec<(String, String)>,
    /// One for each of the first attempts at this step.
    faults: Vec<Fault>,
    is_filtered: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// With a `retry-after-ms`.
    Status(u16, u64),
    /// Sends "partial", and then nothing.
    Hang,
    /// Sends "partial", and closes.
    Cut,
    /// Says that the prompt is too long.
    Overflow,
    /// Refuses a forced tool call, as thinking models do.
    NoForcing,
}

pub(crate) fn say(text: &str) -> Step {
    Step { text: text.into(), ..Step::default() }
}

pub(crate) fn call(tool: &str, arguments: Value) -> Step {
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
    Step { calls: vec![(tool.into(), arguments)], ..Step::default() }
}

pub(crate) fn bash(command: &str) -> Step {
    call("bash", json!({"command": command}))
}

pub(crate) fn read(path: &str) -> Step {
    call("read", json!({"filePath": path}))
}

pub(crate) fn write(path: &str, content: &str) -> Step {
    call("write", json!({"filePath": path, "content": content}))
}

pub(crate) fn edit(path: &str, old: &str, new: &str) -> Step {
    call("edit", json!({"filePath": path, "oldString": old, "newString": new}))
}

impl Step {
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.calls.extend(other.calls);
        self
    }

    pub(crate) fn thinking(self, reasoning: &str) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    /// The reply ends with `content_filter`.
    pub(crate) fn filtered(self) -> Self {
        Self { is_filtered: true, ..self }
    }

    pub(crate) fn after(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }
}

/// The status and the message with which a request is refused, if it is.
type Objection = Box<dyn Fn(&Value) -> Option<(u16, String)> + Send>;

#[derive(Default)]
struct Stage {
    objection: Option<Objection>,
    refusals: usize,
    /// By prompt. Step N answers the request that has N replies after that prompt.
    scripts: Vec<(String, Vec<Step>)>,
    requests: Vec<Value>,
    open_streams: Arc<()>,
}

#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) url: String,
    stage: Arc<Mutex<Stage>>,
}

impl Model {
    pub(crate) async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let model = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), stage: Arc::default() };
        let router = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(model.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        model
    }

    /// Returns the prompt that plays these steps, and then says "end".
    pub(crate) fn script(&self, steps: impl IntoIterator<Item = Step>) -> String {
        let scripts = &mut self.stage.lock().scripts;
        let prompt = format!("[task {}]", scripts.len());
        scripts.push((prompt.clone(), steps.into_iter().collect()));
        prompt
    }

    /// Plays these steps for any prompt that holds the phrase. The latest such script wins.
    pub(crate) fn on(&self, phrase: &str, steps: impl IntoIterator<Item = Step>) {
        self.stage.lock().scripts.insert(0, (phrase.into(), steps.into_iter().collect()));
    }

    /// Refuses every request that `is_bad`, in place of any earlier objection.
    pub(crate) fn refuse(&self, status: u16, message: &str, is_bad: impl Fn(&Value) -> bool + Send + 'static) {
        let message = message.to_owned();
        self.stage.lock().objection = Some(Box::new(move |request| is_bad(request).then(|| (status, message.clone()))));
    }

    /// How many requests have been refused so. They are not among the `requests`.
    pub(crate) fn refusals(&self) -> usize {
        self.stage.lock().refusals
    }

    pub(crate) fn requests(&self) -> Vec<Value> {
        self.stage.lock().requests.clone()
    }

    /// The tool results in the latest request.
    pub(crate) fn results(&self) -> Vec<String> {
        let request = self.requests().pop().unwrap();
        let results = messages(&request).iter().filter(|message| message["role"] == "tool");
        results.map(|message| message["content"].as_str().unwrap().into()).collect()
    }

    pub(crate) fn open_streams(&self) -> usize {
        Arc::strong_count(&self.stage.lock().open_streams) - 1
    }
}

pub(crate) fn messages(request: &Value) -> &[Value] {
    request["messages"].as_array().unwrap()
}

fn is_paired(messages: &[Value]) -> bool {
    let mut waiting = Vec::new();
    for message in messages {
        if message["role"] == "tool" {
            let Some(at) = waiting.iter().position(|id| *id == &message["tool_call_id"]) else { return false };
            waiting.remove(at);
        } else if waiting.is_empty() {
            waiting = message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]).collect();
        } else {
            return false;
        }
    }
    waiting.is_empty()
}

fn frame(delta: Value, finish: Option<&str>) -> String {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 2});
    format!(
        "data: {}\n\n",
        json!({"model": "m-1", "choices": [{"delta": delta, "finish_reason": finish}], "usage": usage})
    )
}

async fn answer(State(model): State<Model>, Json(request): Json<Value>) -> Response {
    if !request["messages"].is_array() {
        return (StatusCode::BAD_REQUEST, "there are no messages").into_response();
    }
    let mut stage = model.stage.lock();
    if let Some((status, message)) = stage.objection.as_ref().and_then(|objection| objection(&request)) {
        stage.refusals += 1;
        return (StatusCode::from_u16(status).unwrap(), Json(json!({"error": {"message": message}}))).into_response();
    }
    let attempt = stage.requests.iter().filter(|earlier| earlier["messages"] == request["messages"]).count();
    stage.requests.push(request.clone());
    if !is_paired(messages(&request)) {
        return (StatusCode::BAD_REQUEST, "a call has no result").into_response();
    }
    let mut replies = 0;
    let step = messages(&request).iter().rev().find_map(|message| {
        replies += usize::from(message["role"] == "assistant");
        let is_named =
            |(prompt, _): &&(String, _)| message["role"] == "user" && message["content"].to_string().contains(prompt);
        stage.scripts.iter().find(is_named).map(|(_, steps)| steps.get(replies).cloned())
    });
    let step = step.flatten().unwrap_or_else(|| say("end"));
    let partial = frame(json!({"content": "partial"}), None);
    let body = match step.faults.get(attempt) {
        Some(&Fault::Status(status, wait_ms)) => {
            let error = Json(json!({"error": {"message": "scripted fault"}}));
            return (StatusCode::from_u16(status).unwrap(), [("retry-after-ms", wait_ms)], error).into_response();
        }
        Some(Fault::Overflow) => {
            let error = json!({"error": {"code": "context_length_exceeded", "message": "The prompt is too long."}});
            return (StatusCode::BAD_REQUEST, Json(error)).into_response();
        }
        Some(Fault::NoForcing) => {
            let error = json!({"error": {"message": "Thinking may not be enabled when tool_choice forces tool use."}});
            return (StatusCode::BAD_REQUEST, Json(error)).into_response();
        }
        Some(Fault::Cut) => Body::from(partial),
        Some(Fault::Hang) => {
            let open = stage.open_streams.clone();
            Body::from_stream(stream::iter([partial]).chain(stream::pending()).map(move |frame| {
                let _ = &open;
                Ok::<_, Infallible>(frame)
            }))
        }
        None => {
            let thoughts = step.reasoning.split_inclusive(' ').map(|word| json!({"reasoning_content": word}));
            let words = step.text.split_inclusive(' ').map(|word| json!({"content": word}));
            let mut frames: String = thoughts.chain(words).map(|delta| frame(delta, None)).collect();
            for (index, (name, arguments)) in step.calls.iter().enumerate() {
                let call = json!({"index": index, "id": format!("call_{index}"), "function": {"name": name, "arguments": arguments}});
                frames += &frame(json!({"tool_calls": [call]}), None);
            }
            Body::from(
                frames
                    + &frame(json!({}), Some(if step.is_filtered { "content_filter" } else { "stop" }))
                    + "data: [DONE]\n\n",
            )
        }
    };
    ([("content-type", "text/event-stream"), ("x-request-id", "req-7")], body).into_response()
}
