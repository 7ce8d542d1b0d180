//! The JSON Schema of `sprag.json`, held against the parser and the docs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Value, json};
use sprag_config::{SCHEMA, read_json};
use sprag_engine::Schema;

use crate::world::World;

/// Each of the parser's tables of keys, and its object in the schema. `a.b` is the property `b` of the property `a`.
const TABLES: &[(&str, &str, &str)] = &[
    ("keys/mod.rs", "KEYS", ""),
    ("keys/mod.rs", "COMPACTION", ".compaction"),
    ("keys/mod.rs", "TASKS", ".tasks"),
    ("keys/mod.rs", "TERMINAL", ".terminal"),
    ("keys/cluster.rs", "KEYS", ".cluster"),
    ("keys/limits.rs", "KEYS", ".limits"),
    ("keys/mcp.rs", "KEYS", "/definitions/mcp_server"),
    ("keys/mcp_oauth.rs", "KEYS", "/definitions/mcp_oauth"),
    ("keys/programs.rs", "KEYS", "/definitions/program"),
    ("keys/provider.rs", "PROVIDER", "/definitions/provider"),
    ("keys/provider.rs", "OPTIONS", "/definitions/provider.options"),
    ("keys/provider.rs", "MODEL", "/definitions/model"),
    ("keys/provider.rs", "COST", "/definitions/cost"),
    ("keys/provider.rs", "MODALITIES", "/definitions/model.modalities"),
    ("keys/provider.rs", "LIMIT", "/definitions/model.limit"),
    ("keys/retention.rs", "KEYS", ".retention"),
    ("keys/sandbox.rs", "KEYS", ".sandbox"),
    ("keys/sources.rs", "KEYS", ".sources"),
    ("library/command.rs", "KEYS", "/definitions/command"),
    ("checkout.rs", "KEYS", ".checkout"),
    ("gate.rs", "KEYS", ".gate"),
    ("gate.rs", "COMMANDS", ".gate.commands"),
    ("gate.rs", "GATE", ".gate.gates/items"),
    ("gate.rs", "TEST", ".gate.test"),
    ("gate.rs", "REVIEW", ".gate.review"),
    ("gate.rs", "PATH_INSTRUCTIONS", ".gate.review.path_instructions/items"),
    ("gate.rs", "DOCUMENT", ".gate.document"),
    ("gate.rs", "PR", ".gate.pr"),
    ("gate.rs", "CI", ".gate.ci"),
];

fn schema() -> Value {
    serde_json::from_str(SCHEMA).unwrap()
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn keys_at(schema: &Value, place: &str) -> BTreeSet<String> {
    let object = schema.pointer(&place.replace('.', "/properties/")).unwrap_or_else(|| panic!("no {place}"));
    let properties = object["properties"].as_object().unwrap();
    assert!(properties.values().all(|key| key["description"].is_string()), "a key of {place:?} is not described");
    properties.keys().cloned().collect()
}

/// The tables are private, and the parser has no other use for a list of its keys, so they are read from its source.
#[test]
fn the_schema_has_the_keys_of_the_parsers_tables_and_no_others() {
    let table = Regex::new(r"(?ms)^(?:pub\(super\) )?const (\w+): &\[Key<\w+>\] =(.*?)\];$").unwrap();
    let row = Regex::new(r#"(?m)(?:^    (?:&\[)?|^ &\[)\(\s*(?:"([^"]+)"|([A-Z_]+)),"#).unwrap();
    let (schema, source, mut found) = (schema(), repository().join("crates/config/src"), 0);
    let files = ["", "keys", "library"].into_iter().flat_map(|folder| fs::read_dir(source.join(folder)).unwrap());
    for path in files.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        let code = fs::read_to_string(&path).unwrap();
        let constant = |name: &str| code.split_once(&format!("{name}: &str = \""))?.1.split('"').next();
        for (_, [name, rows]) in table.captures_iter(&code).map(|it| it.extract()) {
            let listed = TABLES.iter().find(|(file, table, _)| source.join(file) == path && *table == name);
            let (.., place) = listed.unwrap_or_else(|| panic!("add {name} of {path:?} to the schema and to TABLES"));
            let key = |row: regex::Captures| {
                row.get(1).map_or_else(|| constant(&row[2]).unwrap().to_owned(), |key| key.as_str().to_owned())
            };
            assert_eq!(row.captures_iter(rows).map(key).collect::<BTreeSet<_>>(), keys_at(&schema, place), "{path:?}");
            found += 1;
        }
    }
    assert_eq!(found, TABLES.len());
}

#[tokio::test]
async fn the_keys_that_no_table_lists_are_read_without_a_warning() {
    let agent = json!({
        "description": "d", "prompt": "p", "mode": "all", "model": "local/m", "variant": "high", "temperature": 0.1,
        "top_p": 0.9, "options": {}, "steps": 5, "permission": {"bash": {"*": "ask"}}, "tools": {"glob": false},
        "hidden": true, "color": "accent", "disable": false, "system": "p", "skills": [],
        "permissions": [{"action": "shell", "resource": "rm *", "effect": "deny"}],
    });
    let settings = json!({
        "$schema": "./sprag.schema.json",
        "agent": {"a": agent},
        "rules": [{"tool": "bash", "pattern": "ls", "action": "allow", "scope": "project"}],
        "server": {"tokens": {"ci": "token"}, "cors": ["http://localhost:5173"]},
        "skills": {"paths": ["."], "urls": []},
    });
    for (place, sample) in [
        ("/definitions/agent", &agent),
        ("/definitions/rule", &settings["rules"][0]),
        (".server", &settings["server"]),
        (".skills", &settings["skills"]),
    ] {
        assert_eq!(keys_at(&schema(), place), sample.as_object().unwrap().keys().cloned().collect());
    }
    let world = World::new().await;
    let printed = serde_json::from_str(&world.sprag(&["schema"]).await.stdout).unwrap();
    Schema::compile(&printed).unwrap().check(&settings).unwrap();
    world.put("../home/.config/sprag/sprag.json", settings.to_string());
    let ran = world.sprag(&["doctor"]).await;
    assert!(ran.code == 0 && !ran.stdout.contains("sprag.json:"), "{ran:?}");
}

#[tokio::test]
async fn the_schema_and_the_parser_agree_on_values() {
    let (mut world, schema) = (World::new().await, Schema::compile(&schema()).unwrap());
    world.env.push(("STEPS", "5".into()));
    for (settings, is_valid) in [
        (json!({"limits": {"max_steps": "{env:STEPS}", "max_tool_calls": 0}}), true),
        (json!({"sandbox": false, "lsp": false, "permission": "ask"}), true),
        (json!({"provider": {"local": {"options": {"timeout": false}}}}), true),
        (json!({"limits": {"max_steps": 0}}), false),
        (json!({"limits": {"steps": 5}}), false),
        (json!({"model": "no-provider"}), false),
        (json!({"sandbox": "off"}), false),
        (json!({"permission": {"bash": {"*": "yes"}}}), false),
        (json!({"rules": [{"tool": "bash"}]}), false),
        (json!({"gate": {"auto_fix": {"test": 11}}}), false),
        (
            json!({"gate": {"gates": [{"name": "a", "after": "test", "command": "b"}], "auto_fix": {"gates": {"a": 1}}}}),
            true,
        ),
        (json!({"gate": {"gates": [{"name": "a", "after": "push", "command": "b"}]}}), false),
        (json!({"gate": {"gates": [{"name": "A b", "after": "test", "command": "b"}]}}), false),
        (json!({"gate": {"gates": [{"name": "a", "after": "test"}]}}), false),
        (json!({"gate": {"models": {"build": "a/b"}}}), false),
    ] {
        world.put("sprag.json", settings.to_string());
        let verdicts = (schema.check(&settings).is_ok(), world.sprag(&["doctor", "--trust"]).await.code == 0);
        assert_eq!(verdicts, (is_valid, is_valid), "{settings}");
    }
}

#[test]
fn every_example_of_settings_in_the_docs_fits() {
    let (known, schema) = (keys_at(&schema(), ""), Schema::compile(&schema()).unwrap());
    let fence = Regex::new(r"(?ms)^ *```json(c?)\n(.*?)^ *```").unwrap();
    let (scratch, mut checked) = (tempfile::NamedTempFile::new().unwrap(), 0);
    let folders = ["docs", "docs/reference"].map(|folder| fs::read_dir(repository().join(folder)).unwrap());
    let pages = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    for page in pages.chain([repository().join("README.md")]).filter(|it| it.extension().is_some_and(|it| it == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        for (_, [comments, example]) in fence.captures_iter(&text).map(|it| it.extract()) {
            fs::write(&scratch, example).unwrap();
            let value = read_json(scratch.path());
            assert!(value.is_ok() || comments.is_empty(), "{page:?}: {example}");
            // Other blocks show messages, or other programs' files.
            let Ok(Value::Object(keys)) = value else { continue };
            if keys.keys().next().is_some_and(|first| known.contains(first)) && !is_for_opencode(&page) {
                assert_eq!(schema.check(&keys.into()), Ok(()), "{page:?}: {example}");
                checked += 1;
            }
        }
    }
    assert!(checked >= 15, "only {checked} examples were found");
}

/// That page shows OpenCode's settings for the provider package.
fn is_for_opencode(page: &Path) -> bool {
    page.ends_with("provider-package.md")
}

#[tokio::test]
async fn files_read_the_same_with_a_bom_crlf_comments_and_trailing_commas() {
    let files = [
        ("sprag.json", "{\n\"provider\": {\"local\": {\"models\": {\"m\": {\"options\": {\"top_p\": 0.5}}}}}\n}\n"),
        ("answer.json", "{\n\"type\": \"object\",\n\"required\": [\"a\"]\n}\n"),
        (".sprag/agents/a.md", "---\ntemperature: 0.25\ntools:\n  bash: false\n---\nBe brief.\n\nBe right.\n"),
        (".sprag/commands/c.md", "---\nagent: a\n---\nLook at $1.\n\nThen stop.\n"),
        (".sprag/skills/s/SKILL.md", "---\nname: ship\ndescription: How to ship\n---\nTag it.\n"),
    ];
    let world = World::new().await;
    world.model.on("Look at", [crate::model::say(r#"{"a": 1}"#)]);
    let mut requests = Vec::new();
    for is_messy in [false, true] {
        for (path, clean) in files {
            let typed = match clean.strip_prefix("---\n") {
                Some(rest) => format!("---\n# a comment\n{rest}"),
                None => format!("// a comment\n{}", clean.replace("\n}", ", /* more */\n}").replace("0.5", "\"0.5\"")),
            };
            world.put(path, if is_messy { format!("\u{feff}{}", typed.replace('\n', "\r\n")) } else { clean.into() });
        }
        world.trust().await;
        let ran = world.sprag(&["run", "--command", "c", "--schema", "answer.json", "this"]).await;
        assert!(ran.code == 0 && !ran.stderr.contains(".json:") && !ran.stderr.contains(".md:"), "{ran:?}");
        requests.extend(world.model.requests().pop());
    }
    assert_eq!(requests[0], requests[1]);
    assert!(requests[0]["top_p"] == 0.5 && requests[0]["temperature"] == 0.25, "{}", requests[0]);
    assert!(requests[0].to_string().contains("How to ship"));

    world.put("answer.json", "// to do\n");
    assert!(world.sprag(&["run", "--schema", "answer.json", "this"]).await.stderr.contains("holds no schema"));
}
