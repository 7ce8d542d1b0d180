//! The first run, typed at a real terminal.

use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::json;
use sprag_config::read_json;
use tokio::io::AsyncReadExt;
use tokio::process::Child;

use crate::model::{Fault, say};
use crate::world::{PATIENCE, World, finish, signal};

const KEY: &str = "sk-right-41c07be95d2a";
const KEYS: &str = "../home/.local/share/sprag/auth.json";
const SETTINGS: &str = "../home/.config/sprag/sprag.json";

/// Someone who has run `sprag auth login`.
struct Person {
    child: Child,
    keyboard: OwnedFd,
    terminal: OwnedFd,
    seen: Vec<u8>,
}

impl Person {
    fn new(world: &World) -> Self {
        let keyboard = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = rustix::fs::open(pty::ptsname(&keyboard, []).unwrap(), flags, Mode::empty()).unwrap();
        let child = world.command(&["auth", "login"]).stdin(terminal.try_clone().unwrap()).spawn().unwrap();
        Self { child, keyboard, terminal, seen: Vec::new() }
    }

    async fn sees(&mut self, text: &str) {
        while !self.seen.ends_with(text.as_bytes()) {
            match tokio::time::timeout(PATIENCE, self.child.stderr.as_mut().unwrap().read_u8()).await {
                Ok(Ok(byte)) => self.seen.push(byte),
                _ => panic!("never saw {text:?} in: {}", String::from_utf8_lossy(&self.seen)),
            }
        }
    }

    async fn answers(&mut self, prompt: &str, answer: &str) {
        self.sees(prompt).await;
        assert_eq!(self.is_echoed(), !prompt.contains("not shown"), "{prompt}");
        rustix::io::write(&self.keyboard, format!("{answer}\n").as_bytes()).unwrap();
    }

    fn is_echoed(&self) -> bool {
        tcgetattr(&self.terminal).unwrap().local_modes.contains(LocalModes::ECHO)
    }

    async fn ends_with(self, code: i32) -> String {
        let ran = finish(self.child).await;
        let said = String::from_utf8(self.seen).unwrap() + &ran.stderr;
        assert!(ran.code == code && !said.contains(KEY), "{}: {said}", ran.code);
        assert!(tcgetattr(&self.terminal).unwrap().local_modes.contains(LocalModes::ECHO));
        said
    }
}

async fn newcomer() -> World {
    let mut world = World::new().await;
    world.settings = json!({});
    world
}

/// A server that lists three models and answers "hello", both only for `KEY`. Returns its host and port.
async fn locked_server() -> String {
    fn guarded(headers: &HeaderMap, body: String) -> Result<String, StatusCode> {
        let has_key = headers.get("authorization").is_some_and(|value| *value == format!("Bearer {KEY}"));
        has_key.then_some(body).ok_or(StatusCode::UNAUTHORIZED)
    }
    let models = json!({"data": [{"id": "small"}, {"id": "{file:~/secret}"}, {"id": "org/large:7b"}]}).to_string();
    let frame = json!({"choices": [{"delta": {"content": "hello"}, "finish_reason": "stop"}]});
    let reply = format!("data: {frame}\n\ndata: [DONE]\n\n");
    let routes = Router::new()
        .route("/v1/models", get(async move |headers: HeaderMap| guarded(&headers, models)))
        .route("/v1/chat/completions", post(async move |headers: HeaderMap, _: String| guarded(&headers, reply)));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, routes).into_future());
    address
}

#[tokio::test]
async fn someone_with_nothing_reaches_a_server_by_its_address() {
    let (world, address) = (newcomer().await, locked_server().await);
    assert!(world.sprag(&["run", "hi"]).await.stderr.contains("Run `sprag auth login`"));
    assert_eq!(world.sprag(&["auth", "login"]).await.code, 2);

    let mut person = Person::new(&world);
    person.answers("or URL: ", KEY).await;
    person.answers("Ctrl-C to leave.", &address).await;
    person.answers("(not shown): ", "wrong").await;
    person.sees("refused the key").await;
    person.answers("(not shown): ", &format!(" {KEY} ")).await;
    person.answers("[small]: ", "3").await;
    person.answers("from 1 to 2", "2").await;
    person.ends_with(0).await;

    let local = json!({"options": {"baseURL": format!("http://{address}/v1")}, "models": {"org/large:7b": {}}});
    let expected = json!({"model": "local/org/large:7b", "provider": {"local": local}});
    assert_eq!(read_json(&world.repo.join(SETTINGS)).unwrap(), expected);
    let ran = world.sprag(&["run", "hi"]).await;
    assert!(ran.stdout == "hello\n" && !ran.stderr.contains("warning"), "{ran:?}");
}

#[tokio::test]
async fn a_refused_key_is_asked_for_again_and_the_settings_keep_what_they_had() {
    let (world, address) = (newcomer().await, locked_server().await);
    let groq = json!({"groq": {"options": {"baseURL": format!("http://{address}/v1")}}});
    let mine =
        format!("\u{feff}{{\r\n  // mine\r\n  \"model\": \"old/one\", /* too */\r\n  \"provider\": {groq},\r\n}}\r\n");
    let (dotfile, link) = (world.root.join("dotfile"), world.repo.join(format!("{SETTINGS}c")));
    world.put(&dotfile, &mine);
    world.put(SETTINGS, "{}");
    std::fs::set_permissions(&dotfile, PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&dotfile, &link).unwrap();

    let mut person = Person::new(&world);
    person.answers("or URL: ", "Groq").await;
    person.sees("https://console.groq.com/keys and paste").await;
    person.answers("(not shown): ", "sk-wrong-key").await;
    person.answers("gpt-oss-120b]: ", "").await;
    person.answers("[key]: ", "").await;
    assert_eq!(world.file(KEYS), None);
    person.answers("(not shown): ", KEY).await;
    person.ends_with(0).await;

    assert_eq!(std::fs::read_to_string(&dotfile).unwrap(), mine.replace("old/one", "groq/openai/gpt-oss-120b"));
    assert!(link.is_symlink() && dotfile.metadata().unwrap().permissions().mode() & 0o777 == 0o640);
    assert_eq!(world.sprag(&["run", "hi"]).await.stdout, "hello\n");
}

#[tokio::test]
async fn a_server_without_a_list_is_retried_and_never_gets_another_servers_key() {
    let world = newcomer().await;
    world.put(KEYS, json!({"local": {"type": "api", "key": KEY}}).to_string());
    world.put("sprag.json", r#"{"model": "ollama/theirs"}"#);
    world.model.on("Say OK", [say("OK").after(Fault::Status(500, 0)).after(Fault::Status(404, 0))]);

    let mut person = Person::new(&world);
    person.answers("[ollama]: ", "other").await;
    person.answers("Address: ", &format!("{}/chat/completions", world.model.url)).await;
    person.answers("Model, by name: ", "typo").await;
    person.answers("[retry]: ", "").await;
    person.sees("Check the model's name").await;
    person.answers("[retry]: ", "model").await;
    person.answers("[typo]: ", "m").await;
    let said = person.ends_with(0).await;
    assert!(said.contains("local-2/m works") && said.contains("still choose ollama/theirs"), "{said}");
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn giving_up_changes_nothing_and_restores_the_terminal() {
    let world = newcomer().await;
    for interrupts in [true, false] {
        let mut person = Person::new(&world);
        person.answers("or URL: ", "1").await;
        person.sees("(not shown): ").await;
        if interrupts {
            signal(&person.child, Signal::INT);
        } else {
            rustix::io::write(&person.keyboard, b"\x04").unwrap();
        }
        person.ends_with(130).await;
        assert_eq!((world.file(KEYS), world.file(SETTINGS)), (None, None));
    }
}
