//! Which processes a server without a password serves. Every request here goes to the test's own loopback server.

use std::process::Stdio;

use serde_json::json;

use crate::model::bash;
use crate::sandbox::out_of_bounds;
use crate::world::{World, finish};

/// A script that sends a request and leaves the connection open as descriptor 3.
fn send(url: &str, request: &str) -> String {
    let address = url.trim_start_matches("http://").replace(':', "/");
    let head = r"HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: 2\r\n\r\n";
    format!("exec 3<>/dev/tcp/{address}; printf '{request} {head}{{}}' >&3")
}

fn ask(url: &str, request: &str) -> String {
    format!("{}; cat <&3", send(url, request))
}

#[tokio::test]
async fn a_sandboxed_command_is_refused_and_told_why() {
    let world = World::new().await;
    let Some(_) = out_of_bounds(&world).await else { return };
    let client = world.serve().await;
    let create = ask(&client.url, "POST /session");
    world.put("create.sh", &create);
    world.put("unmark.sh", format!("ulimit -x unlimited; {create}"));
    world.put("leave.sh", format!("for _ in 1 2 3 4 5; do {}; exec 3>&-; done", send(&client.url, "POST /session")));
    world.put("health.sh", ask(&client.url, "GET /global/health"));
    let results =
        world.play(["leave", "create", "unmark", "health"].map(|name| bash(&format!("bash {name}.sh")))).await;
    for refused in &results[1..3] {
        assert!(["403", "in a sandbox", "SPRAG_SERVER_PASSWORD"].iter().all(|it| refused.contains(it)), "{refused}");
    }
    assert!(results[3].contains("200 OK"), "{results:?}");
    // The two of `sprag run`.
    assert_eq!(client.get("/sessions").await["sessions"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_server_inside_a_command_serves_that_commands_clients() {
    let world = World::new().await;
    let start = format!("XDG_DATA_HOME=$PWD/data '{}' serve --port 0 > url &", env!("CARGO_BIN_EXE_sprag"));
    let port = "until grep -q http url; do kill -0 $! || exit; sleep 0.01; done; port=$(sed 's/.*://' url)";
    let request = ask("http://127.0.0.1:$port", "GET /sessions");
    world.put("inner.sh", format!("touch url; {start} {port}; {request}; kill $!"));
    let results = world.play([bash("bash inner.sh")]).await;
    assert!(results[0].contains("200 OK"), "{results:?}");
}

#[tokio::test]
async fn another_user_is_refused_and_the_owner_is_not() {
    let world = World::new().await;
    let client = world.serve().await;
    let run = async |user: u32| {
        let mut shell = tokio::process::Command::new("bash");
        shell.args(["-c", &ask(&client.url, "GET /sessions")]).current_dir("/").uid(user);
        finish(shell.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap()).await.stdout
    };
    let owner = rustix::process::geteuid();
    assert!(run(owner.as_raw()).await.ends_with(&json!({"sessions": [], "next": null}).to_string()));
    // Only root can be somebody else.
    if owner.is_root() {
        let refused = run(65534).await;
        assert!(refused.contains("403") && refused.contains("foreign_process"), "{refused}");
    }
}
