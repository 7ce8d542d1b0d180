//! An HTTP server on loopback that records requests, and answers with exactly the bytes that it is given.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

#[derive(Clone)]
pub(crate) struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    /// Each is one HTTP chunk.
    pub chunks: Vec<Vec<u8>>,
    pub then: Then,
}

#[derive(Clone)]
pub(crate) enum Then {
    End,
    /// Closes the socket in the middle of the body.
    Cut,
    Hold,
    /// Sends this for as long as the client stays.
    Repeat(String),
}

impl Answer {
    pub(crate) fn stream(body: impl Into<Vec<u8>>) -> Self {
        let headers = vec![("content-type", "text/event-stream".into())];
        Self { status: 200, headers, chunks: vec![body.into()], then: Then::End }
    }

    pub(crate) fn json(status: u16, body: &Value) -> Self {
        Self { status, headers: vec![("content-type", "application/json".into())], ..Self::stream(body.to_string()) }
    }

    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(crate) fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }
}

#[derive(Clone)]
pub(crate) struct Received {
    pub connection: usize,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

#[derive(Default)]
pub(crate) struct Server {
    pub url: String,
    pub hung_up: Notify,
    answer: Mutex<Option<Answer>>,
    received: Mutex<Vec<Received>>,
}

impl Server {
    pub(crate) async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Arc::new(Self { url: format!("http://{}", listener.local_addr().unwrap()), ..Self::default() });
        let shared = server.clone();
        tokio::spawn(async move {
            for connection in 0.. {
                let (socket, server) = (listener.accept().await.unwrap().0, shared.clone());
                socket.set_nodelay(true).unwrap();
                tokio::spawn(async move {
                    let mut socket = BufReader::new(socket);
                    while server.exchange(&mut socket, connection).await.is_some() {}
                    server.hung_up.notify_one();
                });
            }
        });
        server
    }

    /// Without an answer, not even headers are sent.
    pub(crate) fn answer(&self, answer: Answer) {
        *self.answer.lock().unwrap() = Some(answer);
    }

    pub(crate) fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    async fn exchange(&self, socket: &mut BufReader<TcpStream>, connection: usize) -> Option<()> {
        let mut lines = (&mut *socket).lines();
        let path = lines.next_line().await.ok()??.split(' ').nth(1)?.to_owned();
        let mut headers = HashMap::new();
        while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
            headers.insert(name.to_owned(), value.to_owned());
        }
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        socket.read_exact(&mut body).await.ok()?;
        let body = serde_json::from_slice(&body).unwrap();
        self.received.lock().unwrap().push(Received { connection, path, headers, body });

        let answer = self.answer.lock().unwrap().clone();
        let Some(answer) = answer else { return socket.read_u8().await.ok().map(drop) };
        let headers: String = answer.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut bytes =
            format!("HTTP/1.1 {} X\r\ntransfer-encoding: chunked\r\n{headers}\r\n", answer.status).into_bytes();
        bytes.extend(answer.chunks.iter().filter(|data| !data.is_empty()).flat_map(|data| chunk(data)));
        socket.write_all(&bytes).await.ok()?;
        match answer.then {
            Then::End => socket.write_all(&chunk(b"")).await.ok(),
            Then::Cut => None,
            Then::Hold => socket.read_u8().await.ok().map(drop),
            Then::Repeat(data) => loop {
                socket.write_all(&chunk(data.as_bytes())).await.ok()?;
                tokio::time::sleep(Duration::from_millis(2)).await;
            },
        }
    }
}

fn chunk(data: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()
}
