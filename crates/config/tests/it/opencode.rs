//! What else OpenCode's users bring: stored keys, keys that Sprag lacks, and clients that read the settings.

use anyhow::Result;
use serde_json::json;
use sprag_config::SandboxSettings;

use crate::machine::Machine;

const AUTH: &str = "home/.local/share/opencode/auth.json";

#[test]
fn stored_keys_are_read_and_whatever_else_is_there_is_a_warning() -> Result<()> {
    let mut machine = Machine::new()?;
    machine.write(AUTH, r#"{ "a": { "type": "api", "key": "sk-a" }, "b": { "type": "oauth", "access": "sk-b" } }"#)?;
    let settings = machine.load()?;
    assert_eq!((settings.opencode_keys["a"].expose(), settings.opencode_keys.len()), ("sk-a", 1));
    assert!(matches!(&*settings.warnings, [warning] if warning.contains("auth.json:1: b: ")));
    assert!(!format!("{settings:?}").contains("sk-"));

    machine.write(AUTH, r#"{ "a": { "key": "sk-a"#)?;
    assert!(
        matches!(&*machine.load()?.warnings, [warning] if warning.contains("auth.json:1") && !warning.contains("sk-"))
    );
    machine.set("OPENCODE_AUTH_CONTENT", r#"{ "c": { "type": "api", "key": "sk-c" } }"#);
    assert_eq!(machine.load()?.opencode_keys["c"].expose(), "sk-c");
    Ok(())
}

#[test]
fn an_unsupported_key_earns_one_warning_unless_it_ends_up_off() -> Result<()> {
    for (key, global, project, count) in [
        ("plugin", json!(["a"]), json!(["b"]), 1),
        ("plugin", json!(["a"]), json!([]), 1),
        ("plugin", json!([]), json!([]), 0),
        ("mcp", json!({ "a": { "url": "{file:gone}" } }), json!({}), 1),
        ("mcp", json!({ "a": { "url": "u" } }), json!({ "a": { "enabled": false } }), 0),
        ("lsp", json!(true), json!(false), 0),
        ("lsp", json!({ "gopls": { "env": {} } }), json!({ "a": { "disabled": true } }), 0),
        ("formatter", json!({}), json!({ "a": { "command": ["a"] } }), 1),
        ("share", json!("auto"), json!("disabled"), 0),
        ("snapshot", json!(true), json!(false), 1),
        ("theme", json!("a"), json!("b"), 0),
    ] {
        let machine = Machine::new()?;
        machine.write("home/.config/opencode/opencode.json", json!({ key: global }).to_string())?;
        machine.write("repo/opencode.json", json!({ key: project }).to_string())?;
        let warnings = machine.load()?.warnings;
        assert!(warnings.len() == count && warnings.iter().all(|it| it.contains(key)), "{key} {project}: {warnings:?}");
    }
    Ok(())
}

#[test]
fn a_folder_of_scripts_earns_one_warning() -> Result<()> {
    let machine = Machine::new()?;
    for file in ["plugins/a.ts", "plugins/b.js", "tools/notes.txt"] {
        machine.write(&format!("repo/.opencode/{file}"), "")?;
    }
    assert!(matches!(&*machine.load()?.warnings, [warning] if warning.contains(".opencode/plugins: ")));
    Ok(())
}

#[test]
fn clients_see_only_listed_keys_and_nothing_substituted() -> Result<()> {
    let mut machine = Machine::with_sprag_json(
        r#"{ "model": "p/m", "default_agent": "plan", "username": "{env:KEY}", "small_model": "p/{env:KEY}",
             "share": "auto", "server": { "tokens": { "ci": "t" } }, "disabled_providers": ["q"],
             "provider": { "p": { "options": { "apiKey": "k", "headers": { "a": "b" } } } } }"#,
    )?;
    machine.set("KEY", "secret");
    let expected = json!({
        "share": "disabled", "autoupdate": false, "model": "p/m", "default_agent": "plan", "disabled_providers": ["q"],
    });
    assert_eq!(machine.load()?.public, expected);
    Ok(())
}

#[test]
fn the_sandbox_is_set_from_opencodes_sources_too() -> Result<()> {
    let mut machine = Machine::new()?;
    assert_eq!(machine.load()?.sandbox, SandboxSettings::default());
    machine.write("repo/opencode.json", r#"{ "sandbox": { "network": false, "writable": ["~/a", "b"] } }"#)?;
    machine.set("OPENCODE_CONFIG_CONTENT", r#"{ "sandbox": false }"#);
    let writable = vec![machine.path("home/a"), machine.path("repo/b")];
    assert_eq!(
        machine.load()?.sandbox,
        SandboxSettings { enabled: false, network: false, writable, ..SandboxSettings::default() }
    );
    machine.set("OPENCODE_CONFIG_CONTENT", r#"{ "sandbox": { "writable": ["{env:UNSET}/"] } }"#);
    assert!(machine.error().contains("is not set"));
    Ok(())
}
