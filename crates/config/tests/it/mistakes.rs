//! How mistakes are reported.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::machine::Machine;

#[test]
fn a_mistake_names_its_place_and_its_remedy_and_never_the_value() -> Result<()> {
    let option = |entry: &str| format!(r#""provider": {{ "p": {{ "options": {{ {entry} }} }} }}"#);
    let rule = |entries: &str| format!(r#""rules": [{{ "tool": "bash"{entries} }}]"#);
    let tokens = |entries: &str| format!(r#""server": {{ "tokens": {{ {entries} }} }}"#);
    for (entry, key, remedy) in [
        (r#""model": SECRET"#.into(), "10", "double quotes"),
        (r#""a": 1 "b": "SECRET""#.into(), "", "comma"),
        (r#""model": "SECRET""#.into(), " model", "PROVIDER/MODEL"),
        (r#""enabled_providers": "SECRET""#.into(), " enabled_providers", "a list"),
        (r#""disabled_providers": ["a", 1]"#.into(), " disabled_providers[1]", "text in double quotes"),
        (
            r#""permission": { "bash": { "rm *": "SECRET" } }"#.into(),
            r#" permission.bash."rm *""#,
            r#""ask" or "deny""#,
        ),
        (r#""permission": { "bash": null }"#.into(), " permission.bash", r#""ask" or "deny""#),
        (
            r#""permission": { "edit": { "{env:UNSET}/*": "allow" } }"#.into(),
            " permission.edit.",
            "\"UNSET\" is not set",
        ),
        (option(r#""baseURL": "localhost:1/SECRET""#), " provider.p.options.baseURL", "http or https"),
        (option(r#""baseURL": "{env:UNSET}/v1""#), " provider.p.options.baseURL", "\"UNSET\" is not set"),
        (option(r#""apiKey": ["SECRET"]"#), " provider.p.options.apiKey", "text in double quotes"),
        (option(r#""apiKey": "SECRET\nX: y""#), " provider.p.options.apiKey", "one line"),
        (option(r#""apiKey": "{file:gone}""#), " provider.p.options.apiKey", "repo/gone"),
        (option(r#""headers": { "Authorization: SECRET": "" }"#), " provider.p.options.headers", "Header-Name"),
        (option(r#""timeout": 0"#), " provider.p.options.timeout", "milliseconds"),
        (option(r#""timeout": -1"#), " provider.p.options.timeout", "milliseconds"),
        (option(r#""timeout": "30s""#), " provider.p.options.timeout", "milliseconds"),
        (rule(""), " rules[0]", "needs a tool and an action"),
        (rule(r#", "patern": "ls", "action": "allow""#), " rules[0].patern", r#"did you mean "pattern""#),
        (rule(r#", "action": "ask", "scope": "user""#), " rules[0].scope", r#""project" or "session""#),
        (r#""permision": {}"#.into(), " permision", r#"did you mean "permission""#),
        (r#""permission": { "bsah": "deny" }"#.into(), " permission.bsah", r#"did you mean "bash""#),
        (r#""sandbox": { "netwrok": false }"#.into(), " sandbox.netwrok", r#"did you mean "network""#),
        (tokens(r#""ci": "{env:UNSET}""#), " server.tokens.ci", "\"UNSET\" is not set"),
        (tokens(r#""ci": """#), " server.tokens.ci", "not empty"),
        (tokens(r#""a": "SECRET", "b": "SECRET""#), " server.tokens.b", r#"same token as "a""#),
    ] {
        let mut machine = Machine::with_sprag_json(format!("// é\r\n{{\r\n{entry}\r\n}}"))?;
        // Only the user's own files hold tokens.
        machine.set_path("SPRAG_CONFIG", "repo/sprag.json");
        let error = machine.error();
        assert!(error.starts_with(&format!("repo/sprag.json:3:{key}")), "{entry} gave {error}");
        assert!(error.contains(remedy) && !error.contains("SECRET"), "{entry} gave {error}");
    }
    Ok(())
}

#[test]
fn a_mistake_in_a_variable_names_the_variable() -> Result<()> {
    let mut machine = Machine::new()?;
    machine.set("OPENCODE_CONFIG_CONTENT", "[]");
    assert_eq!(machine.error(), "OPENCODE_CONFIG_CONTENT:1: a list is not valid here; write an object, in { }");
    Ok(())
}

#[test]
fn what_has_no_effect_earns_a_warning() -> Result<()> {
    for (entry, place, hint) in [
        (r#""modle": "a/b""#, "modle", r#"did you mean "model""#),
        (r#""server": { "tokens": { "a": "b" } }"#, "server", "cannot add tokens"),
        (r#""provider": { "p": { "options": { "base_url": "" } } }"#, "provider.p.options.base_url", r#""baseURL""#),
        (r#""provider": { "p": { "options": { "baseURL": "{env:NO}" } } }"#, "provider.p.options.baseURL", "empty"),
        (r#""provider": { "p": { "apiKey": "" } }"#, "provider.p.apiKey", r#"into "options""#),
        (r#""permission": { "bsah": "allow" }"#, "permission.bsah", r#"did you mean "bash""#),
        (r#""permission": { "write": "allow" }"#, "permission.write", r#""edit""#),
        (r#""\u001b[2J": 1"#, r#""\u{1b}[2J""#, "does not use"),
    ] {
        let machine = Machine::with_sprag_json(format!("{{\n{entry} }}"))?;
        let warnings = machine.shorten(machine.load()?.warnings.join("\n"));
        assert!(warnings.starts_with(&format!("repo/sprag.json:2: {place}: ")), "{warnings}");
        assert!(warnings.contains(hint) && warnings.lines().count() == 1, "{warnings}");
    }
    Ok(())
}

#[test]
fn what_cannot_be_a_settings_file_is_refused_without_hanging() -> Result<()> {
    let nested = "[".repeat(100_000).into_bytes();
    for (content, cause) in
        [(vec![b' '; 5 << 20], "4 MiB"), (b"\n\xe9".into(), "line 2 is not UTF-8"), (nested, "depth")]
    {
        let error = Machine::with_sprag_json(content)?.error();
        assert!(error.contains("repo/sprag.json") && error.contains(cause), "{error}");
    }
    let (folder, fifo) = (Machine::new()?, Machine::new()?);
    fs::create_dir(folder.path("repo/sprag.json"))?;
    assert!(Command::new("mkfifo").arg(fifo.path("repo/sprag.json")).status()?.success());
    for error in [folder.error(), fifo.error()] {
        assert!(error.starts_with("cannot read repo/sprag.json: it is a folder, pipe or device"), "{error}");
    }
    Ok(())
}

#[test]
fn the_deepest_nesting_that_parses_does_not_overflow_the_stack() -> Result<()> {
    let options = format!("{}1{}", r#"{"a":"#.repeat(250), "}".repeat(250));
    let settings = format!(r#"{{ "provider": {{ "p": {{ "models": {{ "m": {{ "options": {options} }} }} }} }} }}"#);
    assert_eq!(Machine::with_sprag_json(settings)?.load()?.providers["p"].models["m"].options.len(), 1);
    Ok(())
}
