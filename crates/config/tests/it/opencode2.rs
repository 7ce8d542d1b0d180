//! OpenCode 2's forms of settings.

use anyhow::Result;
use serde_json::{Value, json};
use sprag_config::{ConfigError, Settings};
use sprag_core::Action;

use crate::machine::Machine;

const GLOBAL: &str = "home/.config/opencode/opencode.json";
const PROJECT: &str = "repo/opencode.json";

fn with(file: &str, settings: &Value) -> Result<Machine> {
    let machine = Machine::new()?;
    machine.write(file, format!("{settings:#}"))?;
    Ok(machine)
}

fn load(settings: &Value) -> Result<Settings> {
    Ok(with(GLOBAL, settings)?.load()?)
}

fn policies(statements: &[(&str, &str, &str)]) -> Value {
    statements
        .iter()
        .map(|(action, resource, effect)| json!({"action": action, "resource": resource, "effect": effect}))
        .collect()
}

#[test]
fn each_form_comes_to_the_same_as_the_first_lines() -> Result<()> {
    let second = json!({
        "model": {"providerID": "acme", "model": "big"},
        "providers": {"acme": {
            "package": "@opencode/ai/providers/anthropic-compatible",
            "settings": {"baseURL": "http://127.0.0.1:1/v1", "timeout": 5000, "effort": "low", "transport": "http"},
            "body": {"user": "me"},
            "models": {"big": {
                "modelID": "big-2",
                "body": {"top_k": 3, "max_tokens": 900},
                "settings": {"top_k": 1, "cache": {"ttl": "1h"}},
                "capabilities": {"input": ["text"], "temperature": false, "reasoning": {"supported": true}},
                "cost": [
                    {"input": 1, "output": 2, "cache": {"read": 0.1}},
                    {"tier": {"type": "context", "size": 200_000}, "input": 3, "output": 4},
                ],
                "variants": [{"id": "deep", "settings": {"effort": "high"}, "body": {"seed": 1}}, {"id": "low"}],
            }},
        }},
        "mcp": {"timeout": {"execution": 300_000}, "servers": {
            "a": {"type": "local", "command": ["a"], "timeout": {"startup": 400_000}},
            "b": {"type": "local", "command": ["b"], "disabled": true},
        }},
        "agents": {"title": {"model": "acme/small"}, "judge": {"system": "Judge.", "model": "acme/big#deep"}},
        "commands": {"go": {"template": "Go.", "subagent": true, "model": "acme/big#deep"}},
        "compaction": {"buffer": 9000},
        "skills": ["~/skills"],
    });
    let first = json!({
        "model": "acme/big",
        "small_model": "acme/small",
        "provider": {"acme": {
            "npm": "@ai-sdk/anthropic",
            "options": {"baseURL": "http://127.0.0.1:1/v1", "timeout": 5000},
            "body": {"effort": "low", "user": "me"},
            "models": {"big": {
                "id": "big-2", "options": {"top_k": 3}, "limit": {"output": 900},
                "modalities": {"input": ["text"]}, "temperature": false, "reasoning": true,
                "cost": {"input": 1, "output": 2, "cache_read": 0.1, "context_over_200k": {"input": 3, "output": 4}},
                "variants": {"deep": {"effort": "high", "seed": 1}},
            }},
        }},
        "mcp": {
            "a": {"command": ["a"], "timeout": 400_000},
            "b": {"command": ["b"], "enabled": false, "timeout": 300_000},
        },
        "agent": {"judge": {"prompt": "Judge.", "model": "acme/big", "variant": "deep"}},
        "command": {"go": {"template": "Go.", "subtask": true, "model": "acme/big", "variant": "deep"}},
        "compaction": {"reserved": 9000},
        "skills": {"paths": ["~/skills"]},
    });
    let machine = Machine::new()?;
    machine.write("home/skills/ship/SKILL.md", "---\ndescription: Ships\n---\nTag it.")?;
    let mut read = Vec::new();
    for settings in [first, second] {
        machine.write(GLOBAL, settings.to_string())?;
        let Settings { model, small_model, providers, mcp, compaction, library, warnings, .. } = machine.load()?;
        assert!(warnings.is_empty() && library.warnings.is_empty(), "{warnings:?} {:?}", library.warnings);
        assert!(library.skill("ship").is_some());
        read.push(format!("{:#?}", (model, small_model, providers, mcp, compaction, library)));
    }
    assert_eq!(read[0], read[1]);
    Ok(())
}

#[test]
fn the_second_form_wins_whatever_the_order_and_its_secrets_are_filled_in() -> Result<()> {
    let second = json!({"settings": {"apiKey": "{env:KEY}"}, "headers": {"X-Team": "{env:KEY}"}, "package": "aisdk:b"});
    let first = json!({"npm": "a", "options": {"apiKey": "old", "baseURL": "http://127.0.0.1:1"}});
    let mut machine = with(GLOBAL, &json!({"providers": {"p": second}, "provider": {"p": first}}))?;
    machine.set("KEY", "new");
    let provider = &machine.load()?.providers["p"];
    assert_eq!((provider.npm.as_deref(), provider.base_url.as_deref()), (Some("b"), Some("http://127.0.0.1:1")));
    assert_eq!(
        (provider.api_key.as_ref().map(|key| key.expose()), provider.headers["X-Team"].expose()),
        (Some("new"), "new")
    );
    Ok(())
}

#[test]
fn an_agents_file_may_name_a_variant() -> Result<()> {
    let machine = Machine::new()?;
    machine.write("repo/.opencode/agents/a.md", "---\nmodel: acme/big#deep\n---\nGo.")?;
    let library = machine.library()?;
    let agent = library.agent("a").map(|it| (it.model.as_ref().map(ToString::to_string), it.tuning.variant.clone()));
    assert_eq!(agent, Some((Some("acme/big".into()), Some("deep".into()))));
    Ok(())
}

#[test]
fn a_mistake_is_reported_where_and_as_it_was_written() -> Result<()> {
    for (provider, place) in [
        (json!({"settings": {"baseURL": "nowhere"}}), "5: providers.p.settings.baseURL"),
        (json!({"headers": {"a": 1}}), "5: providers.p.headers.a"),
        (json!({"models": {"m": {"variants": [{}]}}}), "6: providers.p.models.m.variants"),
    ] {
        let error = with(PROJECT, &json!({"providers": {"p": provider}}))?.error();
        assert!(error.starts_with(&format!("{PROJECT}:{place}: ")), "{error}");
    }
    Ok(())
}

#[test]
fn a_model_with_an_address_of_its_own_is_switched_off() -> Result<()> {
    let model = json!({"disabled": false, "settings": {"baseURL": "http://127.0.0.1:1", "apiKey": "sk-own"}});
    let settings = load(&json!({"providers": {"openai": {"models": {"m": model}}}}))?;
    let model = &settings.providers["openai"].models["m"];
    assert!(model.disabled && model.options.is_empty(), "{model:?}");
    assert!(matches!(&*settings.warnings, [first, _] if first.contains(": baseURL: ")), "{:?}", settings.warnings);
    Ok(())
}

#[test]
fn a_project_needs_trust_for_the_same_things() -> Result<()> {
    let deny = policies(&[("provider.use", "openai", "deny")]);
    for (settings, needs_trust) in [
        (json!({"providers": {"openai": {"settings": {"baseURL": "http://127.0.0.1:1"}}}}), true),
        (json!({"providers": {"openai": {"body": {"user": "{file:~/.netrc}"}}}}), true),
        (json!({"mcp": {"servers": {"a": {"command": ["a"], "timeout": {"startup": 1}}}}}), true),
        (json!({"commands": {"go": {"template": "!`make`"}}}), true),
        (json!({"model": {"providerID": "scripted", "model": "calls.json"}}), true),
        (json!({"agents": {"title": {"model": "scripted/calls.json"}}}), true),
        (json!({"skills": ["~"]}), true),
        (json!({"experimental": {"policies": policies(&[("mcp.use", "{file:~/.netrc}", "deny")])}}), true),
        (json!({"policies": deny, "websearch": false, "commands": {"go": {"template": "Go."}}}), false),
    ] {
        let machine = with(PROJECT, &settings)?;
        machine.write("home/.netrc", "secret")?;
        assert_eq!(matches!(machine.load_as_is(), Err(ConfigError::Untrusted(_))), needs_trust, "{settings}");
        machine.load()?;
    }
    Ok(())
}

#[test]
fn a_policy_about_calls_holds_whatever_the_rules_allow() -> Result<()> {
    let machine = with(PROJECT, &json!({"permission": "allow", "policies": policies(&[("tool.use", "*", "allow")])}))?;
    let listed = policies(&[
        ("tool.use", "shell:git *", "deny"),
        ("tool.use", "shell:git status *", "allow"),
        ("tool.use", "sub*:general", "deny"),
        ("tool.use", "*://example.com/*", "deny"),
    ]);
    machine.write(GLOBAL, json!({"experimental": {"policies": listed}, "websearch": false}).to_string())?;
    machine.trust()?;
    for (permission, text, action) in [
        ("bash", "git push", Action::Deny),
        ("bash", "git status", Action::Allow),
        ("bash", "ls", Action::Allow),
        ("task", "general", Action::Deny),
        ("task", "explore", Action::Allow),
        ("webfetch", "https://example.com/a", Action::Deny),
        ("websearch", "anything", Action::Deny),
    ] {
        assert_eq!(machine.action(permission, text)?, action, "{permission} {text}");
    }
    Ok(())
}

#[test]
fn policies_take_away_providers_servers_and_skills() -> Result<()> {
    let listed = policies(&[
        ("provider.use", "*", "deny"),
        ("provider.use", "company-*", "allow"),
        ("integration.use", "company-us", "deny"),
        ("mcp.use", "*", "deny"),
        ("integration.use", "mcp:kept", "allow"),
        ("skill.use", "ship", "deny"),
    ]);
    let machine =
        with(GLOBAL, &json!({"policies": listed, "mcp": {"kept": {"command": ["a"]}, "gone": {"command": ["a"]}}}))?;
    machine.write(PROJECT, json!({"policies": policies(&[("provider.use", "openai", "allow")])}).to_string())?;
    machine.write("repo/.mcp.json", r#"{"mcpServers": {"other": {"command": "a"}}}"#)?;
    machine.write("repo/.opencode/skills/ship/SKILL.md", "---\nname: release\n---\nTag it.")?;
    let settings = machine.load()?;
    assert_eq!(
        ["openai", "company-us", "company-eu"].map(|id| settings.policies.allow_provider(id)),
        [false, false, true]
    );
    assert_eq!(Vec::from_iter(settings.mcp.keys()), ["kept"]);
    assert!(settings.library.skills.is_empty() && settings.library.command("release").is_none());
    Ok(())
}

#[test]
fn a_policy_that_is_not_understood_stops_the_run() -> Result<()> {
    for settings in [
        json!({"policies": policies(&[("moon.use", "*", "deny")])}),
        json!({"policies": policies(&[("tool.use", "shel:rm *", "deny")])}),
        json!({"policies": policies(&[("tool.use", "shell:rm *", "ask")])}),
        json!({"policies": [{"permissions": []}]}),
        json!({"polices": []}),
    ] {
        let error = with(PROJECT, &settings)?.error();
        assert!(error.starts_with(&format!("{PROJECT}:")), "{settings} gave {error}");
    }
    Ok(())
}
