//! Answers that must fit a schema.

use serde_json::{Value, json};

use crate::model::{Fault, Step, bash, call, say};
use crate::world::{Ran, World};

const SCHEMA: &str = "\u{feff}{\r\n // a comment\r\n \"type\": \"object\", \"required\": [\"n\"], \"properties\": {\"n\": {\"type\": \"integer\"},},}";

fn answer(value: Value) -> Step {
    call("StructuredOutput", value)
}

async fn ask(world: &World, schema: &str, steps: impl IntoIterator<Item = Step>) -> Ran {
    world.put("../schema.json", schema);
    world.sprag(&["run", "--schema", "../schema.json", &world.model.script(steps)]).await
}

#[tokio::test]
async fn a_wrong_answer_is_repaired_in_the_same_session() {
    let world = World::new().await;
    let ran = ask(
        &world,
        SCHEMA,
        [bash("echo x >> count"), say("Done!"), answer(json!({"n": "x"})), answer(json!({"n": 1}))],
    )
    .await;
    assert_eq!((ran.code, &*ran.stdout, &*world.file("count").unwrap()), (0, "{\"n\":1}\n", "x\n"), "{ran:?}");
    assert!(world.model.results()[1].contains("at /n"));
    assert!(world.model.requests().iter().all(|request| request["tool_choice"] == "required"));
}

#[tokio::test]
async fn repairs_are_bounded_and_a_wrong_answer_is_never_printed() {
    let world = World::new().await;
    let ran = ask(&world, SCHEMA, (0..9).map(|n| answer(json!({"m": n})))).await;
    assert!(ran.code == 1 && ran.stdout.is_empty() && ran.stderr.contains("schema"), "{ran:?}");
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn a_refusal_to_force_repeats_no_tool_and_is_remembered() {
    let world = World::new().await;
    let in_text = say("Here:\n```json\n{\"n\": 2}\n```");
    let ran = ask(&world, SCHEMA, [bash("echo x >> count"), in_text.clone().after(Fault::NoForcing)]).await;
    assert_eq!((&*ran.stdout, &*world.file("count").unwrap()), ("{\"n\":2}\n", "x\n"), "{ran:?}");
    ask(&world, SCHEMA, [in_text]).await;
    let forced: Vec<_> = world.model.requests().iter().map(|request| request["tool_choice"] == "required").collect();
    assert_eq!(forced, [true, true, false, false]);
}

#[tokio::test]
async fn a_schema_need_not_be_an_object() {
    let world = World::new().await;
    let schema = json!({"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}});
    assert_eq!(ask(&world, &schema.to_string(), [answer(json!({"value": [1]}))]).await.stdout, "[1]\n");
}

#[tokio::test]
async fn a_wrapped_schema_means_what_it_meant() {
    let world = World::new().await;
    let (text, draft_7) = (json!({"type": "string"}), "http://json-schema.org/draft-07/schema#");
    let list = |item: Value| json!({"type": "array", "items": item});
    let tree = |reference: &str| json!([text, list(json!({"$ref": reference}))]);
    let (nested, wrong) = (json!(["a", ["b"]]), json!(["a", [1]]));
    let pair = json!({"default": text, "b": {"$ref": "#/properties/default"}, "c": {"const": {"$ref": "#"}}});
    let other = json!({"$id": "other", "anyOf": [text, list(json!({"$ref": "#"})), {"$ref": "root#/anyOf/0"}]});
    for (schema, good, bad) in [
        (json!({"anyOf": tree("#")}), &nested, &wrong),
        (json!({"$ref": "#/$defs/t", "$defs": {"t": {"anyOf": tree("#")}}}), &nested, &wrong),
        (
            json!({"$schema": draft_7, "anyOf": tree("#/definitions/t"), "definitions": {"t": {"$ref": "#"}}}),
            &nested,
            &wrong,
        ),
        (json!({"$anchor": "top", "anyOf": tree("#top")}), &nested, &wrong),
        (json!({"$id": "https://example.test/t", "anyOf": tree("https://example.test/t")}), &nested, &wrong),
        (
            json!({"$id": "https://example.test/root", "anyOf": [{"type": "null"}, other]}),
            &json!(["a", [null]]),
            &wrong,
        ),
        (
            json!({"type": "object", "properties": pair, "oneOf": [{"required": ["b"]}]}),
            &json!({"b": "x", "c": {"$ref": "#"}}),
            &json!({"b": 1}),
        ),
    ] {
        let ran = ask(&world, &schema.to_string(), [answer(json!({"value": good}))]).await;
        assert_eq!(ran.stdout, format!("{good}\n"), "{schema}: {ran:?}");
        let request = world.model.requests().pop().unwrap();
        let sent = &request["tools"].as_array().unwrap().last().unwrap()["function"]["parameters"];
        assert!(
            sent["type"] == "object" && ["oneOf", "anyOf", "$ref"].iter().all(|it| sent.get(it).is_none()),
            "{sent}"
        );
        let fits = |value| sprag_engine::Schema::compile(sent).unwrap().check(&json!({"value": value})).is_ok();
        assert!(fits(good) && !fits(bad), "{sent}");
    }
}

#[tokio::test]
async fn null_is_an_answer_everywhere() {
    let (world, schema) = (World::new().await, json!({"type": ["string", "null"]}));
    let null = || answer(json!({"value": null}));
    for step in [null(), say("null")] {
        let ran = ask(&world, &schema.to_string(), [step]).await;
        assert_eq!((ran.code, &*ran.stdout), (0, "null\n"), "{ran:?}");
    }
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let parts = json!([{"type": "text", "text": world.model.script([null()])}]);
    let message = json!({"parts": parts, "format": {"type": "json_schema", "schema": schema}});
    let reply = client.post(&format!("{}/message", session.replace("sessions", "session")), message).await;
    assert_eq!((reply["info"].get("structured"), reply["info"].get("error")), (Some(&Value::Null), None), "{reply}");
    let asked = client.get(&session).await["messages"][0].take();
    assert_eq!((asked.get("structured"), &asked["failure"]), (Some(&Value::Null), &Value::Null), "{asked}");

    for agent in [["--via", "sprag"], ["--attach", &client.url]] {
        let prompt = world.model.script([null()]);
        let ran = world.sprag(&[&["run", "--schema", "../schema.json"][..], &agent, &[&prompt]].concat()).await;
        assert_eq!((ran.code, &*ran.stdout), (0, "null\n"), "{ran:?}");
    }
}

#[tokio::test]
async fn an_unusable_schema_is_refused_before_any_work() {
    let world = World::new().await;
    for schema in ["{", r#"{"type": "colour"}"#, r#"{"$ref": "other.json"}"#] {
        let ran = ask(&world, schema, []).await;
        assert!(ran.code == 2 && ran.stderr.contains("schema.json"), "{ran:?}");
    }
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_schema_that_would_take_too_much_to_compile_is_refused() {
    let compiles = |part: Value, times| sprag_engine::Schema::compile(&json!({"anyOf": vec![part; times]})).is_ok();
    for part in [json!({"items": {"$ref": "#"}}), json!({"pattern": "^[a-f0-9]{8}-.+$"})] {
        assert!(compiles(part.clone(), 1000) && !compiles(part, 1001));
    }
    let large = json!({"pattern": r"^(\p{L}x){1,20}$"});
    assert!(compiles(large.clone(), 1) && !compiles(large, 1000));
}

#[test]
fn json_is_taken_from_text_only_where_there_is_no_doubt() {
    let schema =
        sprag_engine::Schema::compile(&json!({"type": "object", "properties": {"n": {"type": "integer"}}})).unwrap();
    for (text, wanted) in [
        (r#" {"n": 1} "#, Some(1)),
        ("For example {\"n\": 0}. So:\n```json\n{\"n\": 1}\n```", Some(1)),
        ("```json\n{\"n\": 1}", Some(1)),
        (r#"See [1] and {braces}: {"n": 1}."#, Some(1)),
        (r#"{"n": 1} or {"n": 2}"#, None),
        (r#"{"all": [{"n": 1}, {"n""#, None),
        (r#"{"code": "\"}", "part": {"n": 1}, "cut"#, None),
        (r#"{"code": "```{}```", "cut"#, None),
        ("A 5\" disk:\n```json\n{\"n\": 1}\n```", Some(1)),
        (&format!(r#"{{"n": 1, "deep": {}{}}}"#, "[".repeat(126), "]".repeat(126)), None),
        (r#"{"n": "x"}"#, None),
    ] {
        assert_eq!(schema.find_in(text).ok(), wanted.map(|n| json!({"n": n})), "{text}");
    }
}

#[test]
fn mistakes_that_double_with_each_level_are_not_listed() {
    for branching in ["allOf", "anyOf", "oneOf"] {
        let check = |levels: usize| {
            let level = |n: usize| json!({branching: vec![json!({"$ref": format!("#/$defs/{}", n + 1)}); 2]});
            let mut definitions: serde_json::Map<_, _> = (0..levels).map(|n| (n.to_string(), level(n))).collect();
            definitions.insert(levels.to_string(), json!({"required": ["name"]}));
            let schema = json!({"properties": {"deep": {"$ref": "#/$defs/0"}}, "$defs": definitions});
            sprag_engine::Schema::compile(&schema).unwrap().check(&json!({"deep": {}})).unwrap_err()
        };
        assert!(check(3).starts_with("at /deep: "), "{}", check(3));
        assert!(check(40).contains("branches too much"), "{}", check(40));
    }
}

#[test]
fn mistakes_are_listed_through_branches_and_references_in_every_draft() {
    let drafts = ["http://json-schema.org/draft-04/schema#", "https://json-schema.org/draft/2020-12/schema"];
    for draft in drafts {
        let schema = json!({"$schema": draft, "properties": {
            "a": {"anyOf": [{"type": "string"}, {"type": "null"}]},
            "b": {"$ref": "#/properties/a/anyOf/0"},
            "c": {"allOf": [{"required": ["x"]}, {"required": ["y"]}]},
        }});
        let listed = sprag_engine::Schema::compile(&schema).unwrap().check(&json!({"a": 1, "b": 2, "c": {}}));
        let expected = [
            "at /a: 1 is not valid under any of the schemas listed in the 'anyOf' keyword",
            r#"at /b: 2 is not of type "string""#,
            r#"at /c: "x" is a required property"#,
            r#"at /c: "y" is a required property"#,
        ];
        assert_eq!(listed.unwrap_err(), expected.join("; "), "{draft}");
    }
}

#[test]
fn the_work_of_listing_is_bounded_for_a_huge_answer_and_a_long_chain() {
    let check = |schema, value| sprag_engine::Schema::compile(&schema).unwrap().check(&value).unwrap_err();
    let wide = json!({"items": {"allOf": vec![json!({"type": "string"}); 1000]}});
    assert!(check(wide.clone(), json!(vec![0; 50])).starts_with("at /0: "));
    assert!(check(wide, json!(vec![0; 400_000])).contains("branches too much"));

    let link = |n: usize| (n.to_string(), json!({"allOf": [{"$ref": format!("#/$defs/{}", n + 1)}]}));
    let links: serde_json::Map<_, _> = (0..999).map(link).chain([("999".into(), json!({"type": "string"}))]).collect();
    assert_eq!(check(json!({"$ref": "#/$defs/0", "$defs": links}), json!(0)), r#"0 is not of type "string""#);
}
