//! Half of a UTF-16 pair in a request or a server's result costs only that character.

use axum::http::StatusCode;
use reqwest::Method;
use serde_json::{Value, json};

use crate::acp::Editor;
use crate::client::text;
use crate::model::{call, messages};
use crate::world::World;

const REPAIRED: &str = "cut \u{fffd}";

/// `json!` cannot hold half a pair.
fn with_half(json: Value) -> String {
    json.to_string().replace("HALF", r"\ud83d")
}

fn was_heard(world: &World, text: &str) -> bool {
    world.model.requests().iter().flat_map(messages).any(|message| message["content"] == format!("{text} \u{fffd}"))
}

#[tokio::test]
async fn in_a_message_from_any_client() {
    let world = World::new().await;
    let client = world.serve().await;
    let native = client.trusted_session().await;
    let opencode = text(&client.post("/session", json!({})).await["id"]);
    for (path, body) in [
        (format!("{native}/messages"), json!({"text": "native HALF"})),
        (format!("/session/{opencode}/message"), json!({"parts": [{"type": "text", "text": "opencode HALF"}]})),
    ] {
        client.build(Method::POST, &path).body(with_half(body)).send().await.unwrap().error_for_status().unwrap();
    }
    client.answer(&native).await;
    let mut editor = Editor::in_new_session(&world).await;
    let params = json!({"sessionId": editor.session, "prompt": [{"type": "text", "text": "editor HALF"}]});
    editor.write(&with_half(json!({"jsonrpc": "2.0", "id": 1, "method": "session/prompt", "params": params}))).await;
    assert_eq!(editor.next().await["result"]["stopReason"], "end_turn");
    assert_eq!(["native", "opencode", "editor"].map(|text| was_heard(&world, text)), [true; 3]);
}

#[tokio::test]
async fn in_the_result_of_a_local_mcp_server() {
    let mut world = World::new().await;
    world.put("../server.sh", include_str!("mcp_server.sh"));
    world.put("../half.sh", r"DB_TOKEN='cut \ud83d' exec sh ../server.sh db");
    world.settings["mcp"]["db"] = json!({"type": "local", "command": ["sh", "../half.sh"]});
    let results = world.play([call("db_say_env", json!({}))]).await;
    assert!(results[0].contains(REPAIRED), "{results:?}");
}

#[tokio::test]
async fn in_the_result_of_a_remote_mcp_server() {
    for kind in ["application/json", "text/event-stream"] {
        let answer = async move |axum::Json(request): axum::Json<Value>| {
            let mut message = json!({"jsonrpc": "2.0", "id": request["id"]});
            let tool = json!({"name": "look", "description": "HALF", "inputSchema": {"type": "object"}});
            match (request["method"].as_str().unwrap(), request["params"]["arguments"]["row"].as_u64()) {
                ("initialize", _) => {
                    let info = json!({"name": "db", "version": "1"});
                    message["result"] =
                        json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info});
                }
                ("tools/list", _) => message["result"] = json!({"tools": [tool]}),
                ("tools/call", None) => message["result"] = json!({"content": [{"type": "text", "text": "cut HALF"}]}),
                ("tools/call", Some(1)) => message["error"] = json!({"code": -32602, "message": "no row HALF"}),
                ("tools/call", _) => return (StatusCode::UNAUTHORIZED, [("content-type", kind)], String::new()),
                _ => return (StatusCode::ACCEPTED, [("content-type", kind)], String::new()),
            }
            let json = with_half(message);
            let body = if kind == "application/json" { json } else { format!("data: {json}\n\n") };
            (StatusCode::OK, [("content-type", kind)], body)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(listener, axum::Router::new().route("/mcp", axum::routing::post(answer))).into_future(),
        );
        let mut world = World::new().await;
        world.settings["mcp"]["db"] = json!({"type": "remote", "url": url});
        let results = world.play([json!({}), json!({"row": 1}), json!({"row": 2})].map(|it| call("db_look", it))).await;
        for (result, phrase) in results.iter().zip([REPAIRED, "no row \u{fffd}", "needs a log-in"]) {
            assert!(result.contains(phrase), "{kind}: {results:?}");
        }
    }
}
