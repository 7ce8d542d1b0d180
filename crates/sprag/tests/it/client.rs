//! A client of a running `sprag serve`.

use std::path::{Path, PathBuf};

use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::world::{PATIENCE, until};

pub(crate) struct Client {
    pub(crate) server: Child,
    pub(crate) url: String,
    /// Sent with every request.
    pub(crate) headers: Vec<(&'static str, String)>,
    repo: PathBuf,
    http: reqwest::Client,
}

pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}")).into()
}

impl Client {
    pub(crate) fn new(server: Child, url: &str, repo: &Path) -> Self {
        #[allow(deprecated, reason = "the client demands a provider, though this connection is plain HTTP")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        Self { server, url: url.into(), headers: Vec::new(), repo: repo.into(), http }
    }

    pub(crate) fn build(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    /// A body that is not JSON comes back as a string.
    pub(crate) async fn request(&self, method: Method, path: &str, body: Option<Value>) -> (u16, Value) {
        let request = self.build(method, path);
        let response = if let Some(body) = body { request.json(&body) } else { request }.send().await.unwrap();
        let (status, body) = (response.status().as_u16(), response.text().await.unwrap());
        (status, serde_json::from_str(&body).unwrap_or(body.into()))
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        let (status, body) = self.request(Method::GET, path, None).await;
        assert_eq!(status, 200, "GET {path}: {body}");
        body
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Value {
        let (status, body) = self.request(Method::POST, path, Some(body)).await;
        assert!((200..300).contains(&status), "POST {path}: {status} {body}");
        body
    }

    /// The status and the error code of a POST that must fail.
    pub(crate) async fn refusal(&self, path: &str, body: Value) -> (u16, String) {
        let (status, body) = self.request(Method::POST, path, Some(body)).await;
        (status, text(&body["code"]))
    }

    /// Returns the session's path, such as `/sessions/ses_1`.
    pub(crate) async fn session(&self, mut fields: Value) -> String {
        fields["project_id"] = self.post("/projects/open", json!({"path": self.repo})).await["id"].take();
        format!("/sessions/{}", text(&self.post("/sessions", fields).await["id"]))
    }

    pub(crate) async fn asking_session(&self) -> String {
        self.session(json!({"mode": "build"})).await
    }

    pub(crate) async fn trusted_session(&self) -> String {
        self.session(json!({"mode": "build", "rules": [{"tool": "*", "action": "allow"}]})).await
    }

    pub(crate) async fn send(&self, session: &str, prompt: &str) {
        self.post(&format!("{session}/messages"), json!({"text": prompt})).await;
    }

    pub(crate) async fn reach(&self, session: &str, status: &str) -> Value {
        until(status, async || Some(self.get(session).await).filter(|snapshot| snapshot["session"]["status"] == status))
            .await
    }

    /// Waits for the session to go idle, and returns the text of its last message.
    pub(crate) async fn answer(&self, session: &str) -> String {
        text(&self.reach(session, "idle").await["messages"].as_array().unwrap().last().unwrap()["text"])
    }

    /// Waits for a permission request, and returns the path that answers it.
    pub(crate) async fn pending(&self, session: &str) -> String {
        let snapshot = self.reach(session, "waiting_permission").await;
        format!("/permissions/{}/respond", text(&snapshot["pending_permissions"][0]["id"]))
    }

    pub(crate) async fn events(&self, path: &str) -> Events {
        let response = self.build(Method::GET, path).send().await.unwrap();
        assert_eq!(response.status(), 200);
        Events { response, unread: Vec::new(), last_id: None }
    }
}

pub(crate) struct Events {
    response: Response,
    unread: Vec<u8>,
    pub(crate) last_id: Option<String>,
}

impl Events {
    pub(crate) async fn next(&mut self) -> Value {
        loop {
            let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') else {
                self.unread.extend(self.response.chunk().await.unwrap().expect("the stream ended"));
                continue;
            };
            let line = String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
            if let Some(id) = line.strip_prefix("id:") {
                self.last_id = Some(id.trim().into());
            } else if let Some(data) = line.strip_prefix("data:") {
                let mut frame: Value = serde_json::from_str(data).unwrap();
                // OpenCode's global stream wraps each event.
                return if frame["type"].is_null() { frame["payload"].take() } else { frame };
            }
        }
    }

    /// Every frame up to and including the first of this type.
    pub(crate) async fn through(&mut self, kind: &str) -> Vec<Value> {
        let mut frames = vec![self.next().await];
        while frames.last().unwrap()["type"] != kind {
            frames.push(self.next().await);
        }
        frames
    }
}
