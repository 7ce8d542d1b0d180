//! Seeing what happened: exports, statistics, logs and spans.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Attribute;
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use prost::Message;
use rustix::process::Signal;
use serde_json::{Value, json};
use sprag_core::{Record, Session};

use crate::model::{Fault, Step, bash, call, read, say};
use crate::world::{API_KEY, World, signal, until};

fn delegate(world: &World, steps: impl IntoIterator<Item = Step>) -> Step {
    call("task", json!({"description": "look", "prompt": world.model.script(steps), "subagent_type": "general"}))
}

async fn json_of(world: &World, args: &[&str]) -> Value {
    let ran = world.sprag(args).await;
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
}

fn rebuild(events: &Value) -> Session {
    let mut records = events.as_array().unwrap().iter().map(|event| Record {
        session_id: event["session_id"].as_str().unwrap().parse().unwrap(),
        seq: event["seq"].as_u64().unwrap(),
        event: serde_json::from_value(event.clone()).unwrap(),
        created_at: serde_json::from_value(event["created_at"].clone()).unwrap(),
    });
    let mut session = Session::begin(&records.next().unwrap()).unwrap();
    records.for_each(|record| session.apply(&record).unwrap());
    session
}

#[tokio::test]
async fn an_export_holds_the_whole_family_and_no_secret() {
    let world = World::new().await;
    let leak = bash(&format!("echo '```' {API_KEY} db://me:swordfish@host"));
    let prompt = world.model.script([leak.clone(), delegate(&world, [leak, say("found")]), bash("seq 100000")]);
    assert_eq!(world.sprag(&["run", &format!("{prompt} with {API_KEY}")]).await.code, 0);

    let export = json_of(&world, &["session", "export"]).await;
    assert_eq!((&export["format"], &export["version"]), (&json!("sprag-export"), &json!(1)));
    let [root, child] = [0, 1].map(|at| rebuild(&export["sessions"][at]["events"]));
    assert_eq!((&*root.turns[0].answer(), &*child.turns[0].answer(), child.root()), ("end", "found", &root.id));
    let artifact = root.turns[0].calls().last().unwrap().outcome().unwrap().output_artifact.clone().unwrap();
    assert!(export["sessions"][0]["artifacts"][artifact.as_str()].as_str().unwrap().contains("\n50000\n"));

    let markdown = world.sprag(&["session", "export", root.id.as_str(), "--format", "markdown"]).await.stdout;
    assert!(markdown.contains("````text\n``` [secret hidden] db://[secret hidden]@host"), "{markdown:.2000}");
    assert!(markdown.contains(&format!("a subagent of `{}`", root.id)) && markdown.contains("> found"));
    for text in [markdown, export.to_string()] {
        assert!(!text.contains(API_KEY) && !text.contains("swordfish"));
    }
}

#[tokio::test]
async fn a_session_can_be_exported_after_its_folder_has_gone() {
    let world = World::new().await;
    world.put("sub/file", "");
    world.sprag(&["run", "--dir", "sub", "hello"]).await;
    std::fs::remove_dir_all(world.repo.join("sub")).unwrap();
    let listed = json_of(&world, &["session", "list", "--all", "--format", "json"]).await;
    let export = json_of(&world, &["session", "export", listed[0]["id"].as_str().unwrap()]).await;
    assert_eq!(export["sessions"][0]["title"], "hello");
}

#[tokio::test]
async fn stats_count_each_request_once_and_an_unknown_price_is_not_zero() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["paid"] = json!({"cost": {"input": 100_000, "output": 0}});
    let prompt = world.model.script([read("missing"), delegate(&world, [read("README.md")])]);
    world.sprag(&["run", "-m", "local/paid", &prompt]).await;
    let stats = async || json_of(&world, &["stats", "--days", "1", "--format", "json"]).await;
    let first = stats().await;
    assert_eq!([&first["sessions"], &first["subagents"], &first["turns"]], [1, 1, 1]);
    assert_eq!([&first["total"]["requests"], &first["total"]["tokens"]["input"]], [5, 50]);
    assert_eq!(first["total"]["cost_usd"], 5.0);
    assert_eq!(first["tools"]["read"], json!({"calls": 2, "failed": 1, "denied": 0}));

    let id = json_of(&world, &["session", "export"]).await["sessions"][0]["id"].as_str().unwrap().parse().unwrap();
    let engine = sprag_engine::Engine::open(world.env.iter().cloned().collect()).unwrap();
    world.model.on(&prompt, [say("a summary")]);
    assert_eq!(world.sprag(&["session", "compact"]).await.code, 0);
    engine.session(&id).await.unwrap().fork(None).await.unwrap();
    let total = &stats().await["total"];
    assert_eq!((&total["compactions"], &total["cost_usd"]), (&json!(1), &json!(6.0)));

    world.put("sub/file", "");
    world.sprag(&["run", "--dir", "sub", "hello"]).await;
    let all = json_of(&world, &["stats", "--all", "--format", "json"]).await;
    assert_eq!((&all["total"]["cost_usd"], &all["models"]["local/m"]["cost_usd"]), (&Value::Null, &Value::Null));
    assert!(world.sprag(&["stats", "--all"]).await.stdout.contains("$6.0000 + unknown"));
    assert_eq!(stats().await["total"]["cost_usd"], 6.0);
}

#[tokio::test]
async fn logs_go_to_stderr_when_asked_for_and_hold_no_secret() {
    let mut world = World::new().await;
    let prompt = world.model.script([bash(&format!(": {API_KEY} db://me:swordfish@host\n: PASSWORD=sesame"))]);
    assert!(!world.sprag(&["run", &prompt]).await.stderr.contains("INFO"));
    let by_flag = world.sprag(&["run", "--print-logs", &prompt]).await;
    world.env.push(("SPRAG_LOG", "debug".into()));
    let by_variable = world.sprag(&["run", &prompt]).await;
    assert!(by_variable.stderr.contains("DEBUG") && !by_flag.stderr.contains("DEBUG"));
    for ran in [by_flag, by_variable] {
        let entry = r"bash : [secret hidden] db://[secret hidden]@host\n: PASSWORD=[secret hidden]";
        assert!(ran.stdout == "end\n" && ran.stderr.contains(entry), "{ran:?}");
    }
    world.env.push(("SPRAG_LOG", "loud".into()));
    assert_eq!(world.sprag(&["stats"]).await.code, 2);
}

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<ExportTraceServiceRequest>>>);

impl Collector {
    async fn start(world: &mut World) -> Self {
        let (collector, listener) = (Self::default(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
        world.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", listener.local_addr().unwrap())));
        world.env.push(("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue".into()));
        let requests = collector.0.clone();
        let take = move |headers: HeaderMap, body: Bytes| async move {
            assert_eq!(headers["x-team"], "blue");
            requests.lock().push(Message::decode(body).unwrap());
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/v1/traces", post(take))).into_future());
        collector
    }

    fn spans(&self) -> Vec<Span> {
        let resources = self.0.lock().clone().into_iter().flat_map(|request| request.resource_spans);
        resources.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans).collect()
    }

    /// Each span's name after its parent's.
    fn lineage(&self) -> Vec<String> {
        let spans = self.spans();
        let parent =
            |span: &Span| spans.iter().find(|it| it.span_id == span.parent_span_id && it.trace_id == span.trace_id);
        spans.iter().map(|span| format!("{} > {}", parent(span).map_or("", |it| &it.name), span.name)).collect()
    }
}

fn attribute(span: &Span, key: &str) -> Value {
    match span.attributes.iter().find(|it| it.key == key).and_then(|it| it.value.clone()?.value) {
        Some(Attribute::StringValue(text)) => text.into(),
        Some(Attribute::IntValue(number)) => number.into(),
        other => other.map(|other| format!("{other:?}")).into(),
    }
}

#[tokio::test]
async fn a_run_is_one_trace_without_its_content() {
    let mut world = World::new().await;
    let collector = Collector::start(&mut world).await;
    world.play([delegate(&world, [read("private-name"), say("private words")])]).await;
    let expected = [
        "invoke_agent build > chat m",
        "invoke_agent general > chat m",
        "invoke_agent general > execute_tool read",
        "invoke_agent general > chat m",
        "execute_tool task > invoke_agent general",
        "invoke_agent build > execute_tool task",
        "invoke_agent build > chat m",
        " > invoke_agent build",
    ];
    assert_eq!(collector.lineage(), expected);
    let spans = collector.spans();
    for (at, key, value) in [
        (0, "gen_ai.operation.name", json!("chat")),
        (0, "gen_ai.provider.name", json!("local")),
        (0, "gen_ai.response.model", json!("m-1")),
        (0, "gen_ai.usage.input_tokens", json!(10)),
        (0, "sprag.cost_usd", Value::Null),
        (2, "gen_ai.tool.name", json!("read")),
        (2, "error.type", json!("failed")),
        (7, "gen_ai.usage.output_tokens", json!(8)),
    ] {
        assert_eq!(attribute(&spans[at], key), value, "{key}");
    }
    let sent = format!("{:?}", collector.0.lock());
    assert!(sent.contains("service.name") && !sent.contains("private") && !sent.contains("[task"), "{sent}");

    world.sprag(&["run", &world.model.script([say("no").after(Fault::Status(401, 0))])]).await;
    let failed: Vec<_> = collector.spans()[expected.len()..].iter().map(|span| attribute(span, "error.type")).collect();
    assert_eq!(failed, ["auth", "auth"]);
}

#[tokio::test]
async fn a_server_exports_its_own_turns_and_completes_the_trace_of_one_that_was_killed() {
    let mut world = World::new().await;
    let collector = Collector::start(&mut world).await;
    let mut client = world.serve().await;
    let prompt = world.model.script([bash("until [ -e go ]; do sleep 0.01; done")]);
    let mut run = world.command(&["run", &prompt]).spawn().unwrap();
    until("the first span arrives", async || collector.spans().pop()).await;
    run.kill().await.unwrap();
    world.put("go", "");
    let id = attribute(&collector.spans()[0], "gen_ai.conversation.id");
    client.post(&format!("/sessions/{}/resume", id.as_str().unwrap()), json!({})).await;
    let is_idle = async || json_of(&world, &["session", "list", "--format", "json"]).await[0]["status"] == "idle";
    until("the turn ends", async || is_idle().await.then_some(())).await;
    signal(&client.server, Signal::TERM);
    client.server.wait().await.unwrap();
    let under = |name| format!("invoke_agent build > {name}");
    let expected = [under("chat m"), under("execute_tool bash"), under("chat m"), " > invoke_agent build".into()];
    assert_eq!(collector.lineage(), expected);
}

#[tokio::test]
async fn a_collector_that_never_answers_or_a_bad_address_fails_no_run() {
    let mut world = World::new().await;
    let deaf = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.env.push(("OTEL_EXPORTER_OTLP_TIMEOUT", "600000".into()));
    for (endpoint, warning) in
        [(format!("http://{}", deaf.local_addr().unwrap()), "dropped"), ("?".into(), "not exported")]
    {
        world.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint));
        let ran = world.sprag(&["run", "hello"]).await;
        assert!(ran.code == 0 && ran.stdout == "end\n" && ran.stderr.contains(warning), "{ran:?}");
    }
}
