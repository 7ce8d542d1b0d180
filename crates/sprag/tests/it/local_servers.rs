//! Local servers, whose window is their own setting and whose models think in the text, and gateways that state a cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::routing::{get, post};
use serde_json::{Value, json};

use crate::model::{bash, read, say};
use crate::world::{World, until};

/// Makes `provider/m` the model, on a server with these routes. `rewrite` is applied to the scripted model's streams.
async fn put_in_front(world: &mut World, provider: &str, routes: Router, rewrite: fn(String) -> String) {
    let url = format!("{}/chat/completions", world.model.url);
    let http = sprag_config::http_client(&Default::default(), &url.parse().unwrap()).unwrap().build().unwrap();
    let chat = async move |axum::Json(body): axum::Json<Value>| {
        rewrite(http.post(url).json(&body).send().await.unwrap().text().await.unwrap())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes.route("/v1/chat/completions", post(chat))).into_future());
    world.settings = json!({"model": format!("{provider}/m"), "provider": {provider: {"options": {"baseURL": base}}}});
}

fn answering(routes: &[(&str, Value)]) -> Router {
    let add = |router: Router, (path, body): (&str, Value)| router.route(path, get(async move || body.to_string()));
    routes.iter().cloned().fold(Router::new(), add)
}

/// It lists a model only once that is loaded.
fn ollama(window: u64) -> Router {
    let is_loaded = Arc::<AtomicBool>::default();
    let loads = is_loaded.clone();
    let loaded = async move || {
        let own = is_loaded.load(Relaxed).then(|| json!({"name": "m:latest", "context_length": window}));
        json!({"models": [{"name": "m:large", "context_length": 1_000_000}, own]}).to_string()
    };
    Router::new().route("/api/ps", get(loaded)).route("/api/generate", post(async move || loads.store(true, Relaxed)))
}

/// Reads far more than 12,000 tokens, and checks that no request is larger. Returns what `run` wrote to stderr.
async fn read_within_12000_tokens(world: &World) -> String {
    world.model.on("<transcript>", [say("A summary.")]);
    let mut stderr = String::new();
    for n in 0..6 {
        world.put(n.to_string(), format!("line of file {n}, with more words\n").repeat(300));
        let prompt = world.model.script([read(&n.to_string())]);
        let ran = world.sprag(&[&["run", &prompt][..], if n > 0 { &["--continue"] } else { &[] }].concat()).await;
        assert_eq!(ran.code, 0, "{ran:?}");
        stderr += &ran.stderr;
    }
    let largest = world.model.requests().iter().map(|it| it.to_string().len()).max().unwrap();
    assert!(stderr.contains("Compacted") && largest / 4 < 12_000, "{largest} {stderr}");
    stderr
}

/// The scripted model counts ten tokens for any prompt.
fn without_usage(stream: String) -> String {
    stream.replace("\"usage\"", "\"ignored\"")
}

#[tokio::test]
async fn the_served_window_is_compacted_for_and_warned_of() {
    let listed = |entry: Value| ("/v1/models", json!({"data": [entry]}));
    let props = ("/props", json!({"default_generation_settings": {"n_ctx": 12_000}}));
    let loaded = ("/api/v0/models", json!({"data": [{"id": "m", "loaded_context_length": 12_000}]}));
    for (provider, routes, remedy) in [
        ("ollama", ollama(12_000), "OLLAMA_CONTEXT_LENGTH"),
        ("mine", ollama(12_000), "OLLAMA_CONTEXT_LENGTH"),
        ("mine", answering(&[listed(json!({"owned_by": "llamacpp"})), props]), "--ctx-size"),
        ("mine", answering(&[listed(json!({"owned_by": "organization_owner"})), loaded]), "LM Studio"),
        ("vllm", answering(&[listed(json!({"id": "m", "max_model_len": 12_000}))]), "--max-model-len"),
    ] {
        let mut world = World::new().await;
        put_in_front(&mut world, provider, routes, without_usage).await;
        if provider == "ollama" {
            world.settings["provider"][provider]["models"]["m"] = json!({"limit": {"context": 200_000}});
        }
        let stderr = read_within_12000_tokens(&world).await;
        assert!(stderr.contains("only 12000 tokens") && stderr.contains(remedy), "{stderr}");
    }
}

#[tokio::test]
async fn ollama_gets_no_prompt_that_it_may_cut() {
    for compacts in [true, false] {
        let mut world = World::new().await;
        put_in_front(&mut world, "ollama", ollama(12_000), without_usage).await;
        world.settings["compaction"] = json!({"auto": compacts});
        let ran = world.sprag(&["run", &"x=1;".repeat(9000)]).await;
        assert!(ran.code == 1 && ran.stderr.contains("does not fit"), "{ran:?}");
        assert!(world.model.requests().is_empty());
        assert_eq!(world.sprag(&["run", &"x=1;".repeat(6000)]).await.stdout, "end\n");
    }
}

#[tokio::test]
async fn a_short_task_runs_in_ollamas_smallest_default_window() {
    let mut world = World::new().await;
    put_in_front(&mut world, "ollama", ollama(4096), without_usage).await;
    assert_eq!(world.sprag(&["run", &world.model.script([read("README.md")])]).await.stdout, "end\n");
}

#[tokio::test]
async fn the_limit_on_input_is_compacted_for() {
    for limit in [json!({"context": 1_000_000, "input": 12_000}), json!({"input": 12_000})] {
        let mut world = World::new().await;
        put_in_front(&mut world, "mine", Router::new(), without_usage).await;
        world.settings["provider"]["mine"]["models"]["m"] = json!({"limit": limit});
        assert!(!read_within_12000_tokens(&world).await.contains("warning"));
    }
}

#[tokio::test]
async fn the_doctor_tells_ollamas_window() {
    for (window, finding) in [(4096, "only 4096 tokens"), (65_536, "a window of 65536 tokens")] {
        let mut world = World::new().await;
        put_in_front(&mut world, "ollama", ollama(window), without_usage).await;
        assert!(world.sprag(&["doctor"]).await.stdout.contains("--online loads the model"));
        assert!(world.sprag(&["doctor", "--online"]).await.stdout.contains(finding));
        assert!(world.sprag(&["doctor"]).await.stdout.contains(finding));
    }
}

#[tokio::test]
async fn a_stated_cost_is_limited_without_any_price() {
    let mut world = World::new().await;
    let charge = |stream: String| stream.replace("\"prompt_tokens\"", "\"cost\":0.25,\"prompt_tokens\"");
    put_in_front(&mut world, "gateway", Router::new(), charge).await;
    let prompt = world.model.script((0..5).map(|n| bash(&format!("echo {n} >> count"))));
    let ran = world.sprag(&["run", "--max-cost", "0.6", &prompt]).await;
    assert!(ran.stderr.contains("limit on US dollars") && ran.stderr.contains("$0.7500"), "{ran:?}");
    assert_eq!(world.file("count").unwrap(), "0\n1\n");
}

#[tokio::test]
async fn thoughts_in_the_text_reach_neither_the_answer_nor_the_title() {
    for text in ["<think>\nsome musing\n</think>\n\nTidy it", "some musing\n</think>\n\nTidy it"] {
        let world = World::new().await;
        let prompt = world.model.script([say(text)]);
        assert_eq!(world.sprag(&["run", &prompt]).await.stdout, "Tidy it\n");
        let client = world.serve().await;
        let session = format!("/session/{}", crate::client::text(&client.post("/session", json!({})).await["id"]));
        let reply =
            client.post(&format!("{session}/message"), json!({"parts": [{"type": "text", "text": prompt}]})).await;
        let part = |kind: &str| reply["parts"].as_array().unwrap().iter().find(|it| it["type"] == kind).unwrap();
        assert_eq!([&part("reasoning")["text"], &part("text")["text"]], ["some musing\n", "Tidy it"]);
        until("the title", async || (client.get(&session).await["title"] == "Tidy it").then_some(())).await;
    }
}
