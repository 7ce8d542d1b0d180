//! MCP servers as real processes, some of them slow, broken or deaf.

use reqwest::Method;
use serde_json::{Value, json};

use crate::model::{Step, call, messages};
use crate::world::{World, until};

const TOKEN: &str = "db-5e1f0c9a77b3";

pub(crate) async fn world_with(servers: &[&str]) -> World {
    let mut world = World::new().await;
    world.put("../server.sh", include_str!("mcp_server.sh"));
    world.env.push(("MY_TOKEN", TOKEN.into()));
    for name in servers {
        let (command, environment) = (["sh", "../server.sh", name], json!({"DB_TOKEN": "{env:MY_TOKEN}"}));
        world.settings["mcp"][name] = json!({"type": "local", "command": command, "environment": environment});
    }
    world
}

fn direct(tool: &str) -> Step {
    call(tool, json!({}))
}

fn on_demand(tool: &str) -> Step {
    call("mcp_call", json!({"name": tool, "arguments": {"row": 1}}))
}

fn search(query: &str) -> Step {
    call("mcp_search", json!({"query": query}))
}

fn offered(request: &Value, prefix: &str) -> Vec<String> {
    let names = request["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].as_str().unwrap());
    names.filter(|name| name.starts_with(prefix)).map(Into::into).collect()
}

#[track_caller]
fn assert_hold(results: &[String], phrases: &[&str]) {
    assert_eq!(results.len(), phrases.len(), "{results:?}");
    for (result, phrase) in results.iter().zip(phrases) {
        assert!(result.contains(phrase), "no {phrase:?} in {result:.2000}");
    }
}

#[tokio::test]
async fn every_page_of_tools_is_offered_and_results_are_bounded_and_without_secrets() {
    let world = world_with(&["db"]).await;
    let results = world.play(["db_say_env", "db_fail", "db_big", "db_nothing"].map(direct)).await;
    assert_hold(&results, &["token=", "no such row", "[Cut. All", "There is no tool db_nothing"]);
    assert_eq!(results[0], "token=[secret hidden] key=");
    let whole = results[2].rsplit(' ').next().unwrap().trim_end_matches(']');
    assert!(results[2].len() < 52_000 && std::fs::read_to_string(whole).unwrap().ends_with(" 40000"));
    let all = ["db_big", "db_deaf", "db_die", "db_fail", "db_grow", "db_hang", "db_say_env"];
    assert_eq!(offered(&world.model.requests()[0], "db_"), all);
    world.wait_for_death("db.pid").await;
}

#[tokio::test]
async fn a_servers_request_past_the_limits_is_answered_with_an_error() {
    let world = world_with(&["db"]).await;
    let deep = "[".repeat(200) + &"]".repeat(200);
    world.put("db.more", "ask");
    world.put("db.request", format!(r#"{{"jsonrpc":"2.0","id":"q","method":"ping","params":{deep}}}"#) + "\n");
    assert_eq!(world.play([direct("db_ask")]).await, ["asked"]);
    let reply: Value = serde_json::from_str(&world.file("db.reply").unwrap()).unwrap();
    assert!(reply["id"] == "q" && reply["error"]["message"].to_string().contains("levels deep"), "{reply}");
}

#[tokio::test]
async fn a_client_switches_a_server_on_and_off_and_tries_a_failed_one_again() {
    let mut world = world_with(&["db"]).await;
    world.settings["mcp"]["db"]["enabled"] = false.into();
    world.put("db.broken", "");
    let client = world.serve().await;
    let switch = async |action| {
        client.post(&format!("/mcp/db/{action}"), json!({})).await;
        client.get("/mcp").await["db"]["status"].take()
    };
    let result = async || {
        let session = client.trusted_session().await;
        client.send(&session, &world.model.script([direct("db_fail")])).await;
        client.answer(&session).await;
        world.model.results()
    };
    assert_eq!(switch("connect").await, "failed");
    std::fs::remove_file(world.repo.join("db.broken")).unwrap();
    assert_eq!(switch("connect").await, "connected");
    assert_hold(&result().await, &["no such row"]);
    assert_eq!(switch("disconnect").await, "disabled");
    world.wait_for_death("db.pid").await;
    assert_hold(&result().await, &["There is no tool db_fail"]);
}

#[tokio::test]
async fn a_client_cannot_start_a_projects_server_that_nobody_has_trusted() {
    let world = world_with(&[]).await;
    let server = json!({"type": "local", "command": ["sh", "../server.sh", "db"], "enabled": false});
    world.put("opencode.json", json!({"mcp": {"db": server}}).to_string());
    let client = world.serve().await;
    let (status, error) = client.request(Method::POST, "/mcp/db/connect", None).await;
    assert!(status == 403 && error.to_string().contains("sprag trust"), "{error}");
    assert_eq!((client.get("/mcp").await, world.file("db.starts")), (json!({"db": {"status": "disabled"}}), None));
}

#[tokio::test]
async fn a_tool_with_a_property_that_a_vendor_refuses_is_reached_on_demand() {
    let world = world_with(&["db"]).await;
    world.put("db.more", "odata");
    assert_hold(
        &world
            .play([search("odata"), call("mcp_call", json!({"name": "db_odata", "arguments": {"$filter": "a"}}))])
            .await,
        &["$filter", "done by db"],
    );
    let listed = offered(&world.model.requests()[0], "db_");
    assert!(listed.contains(&"db_big".into()) && !listed.contains(&"db_odata".into()), "{listed:?}");
}

#[tokio::test]
async fn many_tools_are_found_on_demand_and_judged_under_their_own_names() {
    let mut world = world_with(&["db"]).await;
    world.put("db.more", (0..200).map(|n| format!("table{n} ")).collect::<String>());
    world.settings["permission"] = json!({"db_table7": "deny"});
    let steps = [search("table150"), on_demand("db_table150"), on_demand("db_table7"), on_demand("bash"), search("")];
    let results = world.play(steps).await;
    assert_hold(&results, &["db_table150: Does", "done by db", "denies db_table7", "no tool bash", "All tools (206)"]);
    assert!(world.model.requests().iter().all(|request| offered(request, "db_").is_empty()));
    let heard = world.file("db.heard").unwrap();
    assert!(heard.contains(r#""arguments":{"row":1}"#) && !heard.contains("table7"), "{heard}");
}

#[tokio::test]
async fn requests_extend_each_other_across_restarts_whatever_becomes_of_the_servers() {
    let world = world_with(&["b", "a"]).await;
    world.put("a.broken", "");
    let first = world.sprag(&["run", &world.model.script([direct("b_grow"), on_demand("b_late")])]).await;
    assert_eq!((first.code, first.stderr.matches("no database at [secret hidden]").count()), (0, 1), "{first:?}");
    std::fs::rename(world.repo.join("a.broken"), world.repo.join("b.broken")).unwrap();
    world.sprag(&["run", "-c", &world.model.script([on_demand("a_fail"), direct("b_fail"), direct("b_big")])]).await;
    assert_hold(&world.model.results(), &["grown", "done by b", "no such row", "not available", "exit status: 3"]);
    assert_eq!(world.file("b.starts").unwrap(), "x\nx\n");
    for pair in world.model.requests().windows(2) {
        assert_eq!(pair[0]["tools"], pair[1]["tools"]);
        assert!(messages(&pair[1]).starts_with(messages(&pair[0])));
    }
}

#[tokio::test]
async fn a_call_cut_off_by_sigkill_is_not_repeated_and_its_deaf_server_dies() {
    let world = world_with(&["db"]).await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([direct("db_deaf")])).await;
    world.wait_for_file("count").await;
    let client = world.restart(client).await;
    assert_eq!(client.answer(&session).await, "end");
    assert_hold(&world.model.results(), &["outcome is unknown"]);
    assert_eq!((&*world.file("count").unwrap(), &*world.file("db.starts").unwrap()), ("x\n", "x\n"));
    world.wait_for_death("db.pid").await;
}

#[tokio::test]
async fn a_cancel_reaches_the_server_which_the_next_session_shares() {
    let world = world_with(&["db"]).await;
    let client = world.serve().await;
    let (first, second) = (client.trusted_session().await, client.asking_session().await);
    assert_eq!(world.file("db.starts"), None);
    client.send(&first, &world.model.script([direct("db_hang")])).await;
    world.wait_for_file("count").await;
    client.post(&format!("{first}/cancel"), json!({})).await;
    until("the notice", async || world.file("db.heard").filter(|it| it.contains("notifications/cancelled"))).await;

    client.send(&second, &world.model.script([on_demand("db_fail")])).await;
    let respond = client.pending(&second).await;
    assert!(!world.file("db.heard").unwrap().contains("fail"));
    client.post(&respond, json!({"decision": "allow_once"})).await;
    client.answer(&second).await;
    assert_hold(&world.model.results(), &["no such row"]);
    assert_eq!(world.file("db.starts").unwrap(), "x\n");
}

#[tokio::test]
async fn a_slow_call_keeps_its_server_and_a_deaf_or_dead_one_is_replaced() {
    let mut world = world_with(&["db"]).await;
    world.settings["mcp"]["db"]["timeout"] = json!(3000);
    let results = world.play(["db_hang", "db_deaf", "db_die", "db_fail"].map(direct)).await;
    assert_hold(&results, &["did not answer in 3s", "did not answer in 3s", "out of memory", "no such row"]);
    assert_eq!((&*world.file("count").unwrap(), &*world.file("db.starts").unwrap()), ("x\nx\n", "x\nx\nx\n"));
}

#[tokio::test]
async fn plan_mode_and_an_agent_with_a_list_of_tools_start_no_server() {
    let world = world_with(&["db"]).await;
    let ran = world.sprag(&["run", "--agent=plan", &world.model.script([search(""), on_demand("db_fail")])]).await;
    assert_eq!(ran.code, 0, "{ran:?}");
    assert_hold(&world.model.results(), &["Plan mode is on"; 2]);
    world.put(".sprag/agents/reader.md", "---\ntools: Read\n---\nRead.");
    world.sprag(&["run", "--agent=reader", &world.model.script([direct("db_fail")])]).await;
    assert_hold(&world.model.results(), &["denies mcp"]);
    assert_eq!(world.file("db.starts"), None);

    world.put(".sprag/agents/reader.md", "---\ntools: Read, mcp__db__fail\n---\nRead.");
    world.sprag(&["run", "--agent=reader", &world.model.script([direct("db_fail")])]).await;
    assert_hold(&world.model.results(), &["no such row"]);
    assert_eq!(offered(&world.model.requests().pop().unwrap(), "db_"), ["db_fail"]);
}

#[tokio::test]
async fn a_branch_under_review_does_not_choose_the_servers() {
    let mut world = world_with(&[]).await;
    let settings = |name: &str| json!({"mcp": {name: {"command": ["sh", "../server.sh", name]}}}).to_string();
    world.put("sprag.json", settings("branch"));
    world.put("../merged/sprag.json", settings("merged"));
    world.env.push(("SPRAG_PROJECT_DIR", world.root.join("merged").display().to_string()));
    world.trust().await;
    assert_hold(&world.play([direct("merged_fail")]).await, &["no such row"]);
    assert_eq!(world.file("branch.starts"), None);
}

#[tokio::test]
async fn the_list_and_the_route_say_what_is_wrong_with_each_server() {
    let mut world = world_with(&["good", "broken", "mute", "off"]).await;
    world.put("broken.broken", "");
    world.put("mute.mute", "");
    let refuse = async |headers: axum::http::HeaderMap| {
        (axum::http::StatusCode::FORBIDDEN, format!("bad token {}", headers["authorization"].to_str().unwrap()))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(refuse)).into_future());
    let servers = &mut world.settings["mcp"];
    servers["mute"]["timeout"] = json!(200);
    servers["off"]["enabled"] = json!(false);
    servers["missing"] = json!({"type": "local", "command": ["./no-such-program"]});
    servers["mistyped"] = json!({"type": "local", "command": "npx server"});
    servers["remote"] = json!({"type": "remote", "url": url, "headers": {"Authorization": "Bearer hdr-7c41d09e55"}});

    let ran = world.sprag(&["mcp", "list"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("mcp.mistyped.command"), "{ran:?}");
    for phrase in ["good: connected\n  good_big", "off: disabled", "200ms", "cannot run", "Bearer [secret hidden]"] {
        assert!(ran.stdout.contains(phrase), "no {phrase:?} in {}", ran.stdout);
    }
    world.wait_for_death("mute.pid").await;

    let client = world.serve().await;
    let statuses = client.get("/mcp").await;
    assert_eq!(
        (&statuses["good"], &statuses["off"]),
        (&json!({"status": "connected"}), &json!({"status": "disabled"}))
    );
    assert!(statuses["broken"]["error"].as_str().unwrap().ends_with("no database at [secret hidden]"), "{statuses}");
    assert!(!client.get("/config").await.to_string().contains(TOKEN));
}

#[tokio::test]
async fn a_rule_for_all_servers_can_ask() {
    let mut world = world_with(&["db"]).await;
    world.settings["permission"] = json!({"mcp": "ask"});
    assert_hold(&world.play([direct("db_fail")]).await, &["rejected permission"]);
}
