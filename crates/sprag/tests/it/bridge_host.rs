//! A host, as docs/reference/bridge.md describes one.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::model::messages;
use crate::world::{PATIENCE, World};

pub(crate) struct Bridge {
    pub(crate) process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Bridge {
    pub(crate) fn start(world: &World) -> Self {
        Self::start_with(world, &["bridge"])
    }

    pub(crate) fn start_with(world: &World, args: &[&str]) -> Self {
        let mut process = world.command(args).stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    pub(crate) async fn write(&mut self, bytes: &[u8]) {
        self.process.stdin.as_mut().unwrap().write_all(bytes).await.unwrap();
    }

    pub(crate) async fn send(&mut self, request: &Value) {
        self.write(format!("{request}\n").as_bytes()).await;
    }

    pub(crate) async fn next(&mut self) -> Value {
        let line = tokio::time::timeout(PATIENCE, self.lines.next_line()).await.expect("no event came");
        serde_json::from_str(&line.unwrap().expect("the bridge has ended")).unwrap()
    }

    pub(crate) async fn read_to(&mut self, kind: &str) -> Events {
        let mut events = vec![self.next().await];
        while events.last().unwrap()["type"] != kind {
            events.push(self.next().await);
        }
        Events(events)
    }

    pub(crate) async fn chat(&mut self, request: &Value) -> Events {
        self.send(request).await;
        self.read_to("finish").await
    }
}

#[derive(Debug)]
pub(crate) struct Events(pub(crate) Vec<Value>);

impl Events {
    pub(crate) fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|event| event["type"] == kind).collect()
    }

    #[track_caller]
    pub(crate) fn one(&self, kind: &str) -> &Value {
        let [event] = self.all(kind)[..] else { panic!("not exactly one {kind}: {:?}", self.0) };
        event
    }

    pub(crate) fn text(&self) -> String {
        self.all("text_delta").iter().map(|event| event["text"].as_str().unwrap()).collect()
    }

    /// `ending` is the code of the error, or without one the reason to finish.
    #[track_caller]
    pub(crate) fn ends(self, ending: &str) -> Self {
        let reason = &self.one("finish")["finish_reason"];
        let found = if reason == "error" { &self.one("error")["code"] } else { reason };
        assert_eq!(found, ending, "{:?}", self.0);
        self
    }

    pub(crate) fn usage(&self) -> &Value {
        &self.one("finish")["runtime"]["usage"]
    }

    /// The response as the host keeps it.
    pub(crate) fn reply(&self) -> Value {
        let call = |it: &&Value| json!({"id": it["tool_call_id"], "name": it["tool_name"], "arguments": it["args"].to_string()});
        json!({"role": "assistant", "content": self.text(), "tool_calls": self.all("tool_call").iter().map(call).collect::<Vec<_>>()})
    }

    /// The result of the only call.
    #[track_caller]
    pub(crate) fn result(&self, content: &str) -> Value {
        json!({"role": "tool", "tool_call_id": self.one("tool_call")["tool_call_id"], "content": content})
    }

    #[track_caller]
    pub(crate) fn receipt(&self, receipt: Value) -> Value {
        with(self.result("done"), json!({"result": receipt}))
    }
}

pub(crate) fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

pub(crate) fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

/// For the session `s`, from a host with three tools.
pub(crate) fn request(messages: &[Value], fields: Value) -> Value {
    let tools = ["bash", "read", "write"].map(|name| json!({"name": name, "parameters": {"type": "object"}}));
    let chat = json!({"type": "chat", "protocol": {"version": "1.1"}, "session_id": "s", "tools": tools, "messages": messages});
    with(chat, fields)
}

impl World {
    /// Each request has a process of its own, which is killed at `finish`.
    pub(crate) async fn chat_with(&self, messages: &[Value], fields: Value) -> Events {
        let mut bridge = Bridge::start(self);
        let events = bridge.chat(&request(messages, fields)).await;
        bridge.process.kill().await.unwrap();
        events
    }

    pub(crate) async fn chat(&self, messages: &[Value]) -> Events {
        self.chat_with(messages, json!({})).await
    }

    /// Kills a process after so many events, and sends the same request to another.
    pub(crate) async fn chat_twice(&self, events: usize, messages: &[Value], fields: Value) -> Events {
        let mut bridge = Bridge::start(self);
        bridge.send(&request(messages, fields.clone())).await;
        for _ in 0..events {
            if bridge.next().await["type"] == "finish" {
                break;
            }
        }
        bridge.process.kill().await.unwrap();
        self.chat_with(messages, fields).await
    }

    /// The texts of the model's latest request, after the system prompt.
    pub(crate) fn heard(&self) -> Vec<String> {
        let request = self.model.requests().pop().unwrap();
        let spoken = messages(&request).iter().filter(|it| it["role"] != "system" && !it["content"].is_null());
        let texts = spoken.map(|it| it["content"].as_str().map_or_else(|| it["content"].to_string(), Into::into));
        texts.filter(|text| !text.is_empty()).collect()
    }

    /// The names of the tools in the model's latest request.
    pub(crate) fn offered(&self) -> Vec<String> {
        let request = self.model.requests().pop().unwrap();
        let tools = request["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool["function"]["name"].as_str().unwrap().into()).collect()
    }
}
