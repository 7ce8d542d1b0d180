//! `sprag auth`, OpenCode's routes for keys, and `sprag models`.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use axum::routing::get;
use reqwest::Method;
use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::model::bash;
use crate::world::{Ran, World, finish, signal};

const KEY: &str = "sk-stored-7f3a91c2e5d84b60";
const FILE: &str = "../home/.local/share/sprag/auth.json";

async fn login(world: &World, provider: &str, input: &str) -> Ran {
    let mut child = world.command(&["auth", "login", provider]).stdin(Stdio::piped()).spawn().unwrap();
    // It may have refused before reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
    finish(child).await
}

#[tokio::test]
async fn a_stored_key_is_private_is_used_and_is_never_shown() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["options"]["apiKey"] = "".into();
    world.settings["provider"]["local"]["env"] = json!(["UNSET_KEY"]);
    world.put("../home/.local/share/opencode/auth.json", r#"{"groq": {"type": "api", "key": "theirs"}}"#);
    assert!(world.sprag(&["run", "hi"]).await.stderr.contains("sprag auth login local"));

    let pasted = format!("\u{feff}{KEY}\r\n");
    let (first, second) = tokio::join!(login(&world, "local", &pasted), login(&world, "openai", "other"));
    assert_eq!((first.code, second.code), (0, 0), "{first:?}");
    assert_eq!(world.repo.join(FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let listed = world.sprag(&["auth", "list"]).await.stdout;
    assert_eq!(
        listed.lines().filter_map(|line| line.split(' ').next()).collect::<Vec<_>>(),
        ["local", "openai", "groq"]
    );
    assert!(!listed.contains(KEY) && !listed.contains("theirs"));
    world.put("leak", KEY);
    assert!(world.play([bash("cat leak")]).await[0].contains("[secret hidden]"));

    let before = world.file(FILE);
    for (provider, input) in [("local", "\n"), ("local", "two\nkeys"), (KEY, "key")] {
        let ran = login(&world, provider, input).await;
        assert!(ran.code == 1 && !ran.stderr.contains(KEY) && world.file(FILE) == before, "{ran:?}");
    }
    for (provider, code) in [("local", 0), ("local", 1), ("groq", 1)] {
        assert_eq!(world.sprag(&["auth", "logout", provider]).await.code, code);
    }
    assert!(!world.file(FILE).unwrap().contains(KEY));
    world.put(FILE, "{\"openai\": ");
    assert_eq!((login(&world, "local", KEY).await.code, world.file(FILE).unwrap()), (1, "{\"openai\": ".into()));
}

#[tokio::test]
async fn a_typed_key_is_not_echoed_and_the_terminal_is_restored() {
    let world = World::new().await;
    for interrupts in [true, false] {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = rustix::fs::open(pty::ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap();
        let echoes = || tcgetattr(&terminal).unwrap().local_modes.contains(LocalModes::ECHO);
        let mut child =
            world.command(&["auth", "login", "openai"]).stdin(terminal.try_clone().unwrap()).spawn().unwrap();
        child.stderr.as_mut().unwrap().read_u8().await.unwrap();
        assert!(!echoes());
        if interrupts {
            signal(&child, Signal::INT);
        } else {
            rustix::io::write(&master, format!("{KEY}\n").as_bytes()).unwrap();
        }
        assert_eq!((finish(child).await.code, echoes()), (if interrupts { 130 } else { 0 }, true));
        assert_eq!(world.file(FILE).is_some_and(|file| file.contains(KEY)), !interrupts);
    }
}

#[tokio::test]
async fn a_client_of_opencode_stores_a_key_unless_it_holds_only_a_token() {
    let mut world = World::new().await;
    let (client, key) = (world.serve().await, json!({"type": "api", "key": KEY}));
    assert_eq!(client.request(Method::PUT, "/auth/google", Some(key.clone())).await, (200, json!(true)));
    let providers = client.get("/provider").await;
    assert!(providers["connected"] == json!(["local", "google"]) && !providers.to_string().contains(KEY));
    assert_eq!(client.request(Method::PUT, "/auth/google", Some(json!({"type": "oauth"}))).await.0, 400);
    assert_eq!(client.request(Method::DELETE, "/auth/google", None).await, (200, json!(true)));
    assert_eq!(client.get("/provider").await["connected"], json!(["local"]));

    world.env.push(("SPRAG_CONFIG_CONTENT", json!({"server": {"tokens": {"ci": "ci-token-1"}}}).to_string()));
    let mut client = world.restart(client).await;
    client.headers = vec![("authorization", "Bearer ci-token-1".into())];
    assert_eq!(client.request(Method::PUT, "/auth/google", Some(key)).await.0, 403);
}

#[tokio::test]
async fn the_downloaded_list_gives_windows_and_prices_and_outlasts_a_failed_refresh() {
    let models = json!({
        "priced": {"limit": {"context": 9000, "output": 500}, "cost": {"input": 1.5, "output": 6}, "reasoning": true},
        "unpriced": {"limit": {"context": 0}},
        "openai/gpt-oss-20b": {"cost": {"input": 7, "output": 8}},
        "embedding": {"tool_call": false},
        "odd": {"limit": "none"},
    });
    let list = json!({"groq": {"models": models}, "local": {"api": "https://elsewhere.test", "models": models}});
    let routes = axum::Router::new().route("/api.json", get(async move || list.to_string()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes.route("/page", get(async || "<html>"))).into_future());

    let mut world = World::new().await;
    let rows = |ran: Ran| {
        let rows = ran.stdout.lines().filter(|line| !line.contains("gpt-oss")).skip(1);
        rows.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>()
    };
    assert_eq!(rows(world.sprag(&["models"]).await), ["local/m ? ? ? ?"]);
    for (path, code) in [("api.json", 0), ("page", 1), ("missing", 1)] {
        world.env.push(("SPRAG_MODELS_URL", format!("{url}/{path}")));
        assert_eq!(world.sprag(&["models", "--refresh"]).await.code, code);
        let expected = ["groq/priced 9000 500 1.5 6 low,medium,high", "groq/unpriced ? ? ? ?"];
        assert_eq!(rows(world.sprag(&["models", "groq"]).await), expected);
    }
    let corrected = world.sprag(&["models", "groq"]).await.stdout;
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(corrected.lines().any(|line| words(line).contains("gpt-oss-20b 131072 ? 7 8")), "{corrected}");
    // The list's prices are those of another address.
    assert_eq!(rows(world.sprag(&["models"]).await)[1], "local/priced 9000 500 ? ? low,medium,high");
    assert_eq!(world.sprag(&["models", "nobody"]).await.code, 1);
}
