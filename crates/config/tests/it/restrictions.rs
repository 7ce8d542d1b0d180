//! Deny and ask rules in other programs' forms: each holds, or stops the run.

use anyhow::Result;
use serde_json::json;
use sprag_core::Action::{Allow, Ask, Deny};
use sprag_core::{Baseline, Mode, Spelling, Subject};

use crate::machine::Machine;

fn denying(file: &str, rules: &[&str]) -> Result<Machine> {
    let machine = Machine::new()?;
    let rules: Vec<_> = rules.iter().map(|rule| rule.replace("ROOT", &machine.path("").to_string_lossy())).collect();
    machine.write(file, json!({"permissions": {"allow": ["Bash"], "deny": rules}}).to_string())?;
    Ok(machine)
}

#[test]
fn claude_codes_rules_for_tools_mean_what_they_mean_there() -> Result<()> {
    for (rule, permission, denied, allowed) in [
        ("Bash(git push:*)", "bash", "git push", "git pushy"),
        ("Bash(npm run *)", "bash", "npm run build", "npm install"),
        ("Bash(git * main)", "bash", "git push origin main", "git log"),
        ("Bash(make)", "bash", "make", "make test"),
        ("Bash(command:rm *)", "bash", "rm x", "ls"),
        ("WebFetch(domain:Example.com.)", "webfetch", "example.com", "a.example.com"),
        ("WebFetch(domain:*.example.com)", "webfetch", "a.b.example.com", "example.com"),
        ("mcp__git.hub__push", "mcp", "git_hub_push", "git_hub_pull"),
        ("mcp__db", "mcp", "db_drop", "dbx_drop"),
        ("Agent(Explore)", "task", "explore", "general"),
        ("Task(general-purpose)", "task", "general", "explore"),
        ("Skill(deploy *)", "skill", "deploy", "tidy"),
    ] {
        for file in ["home/.claude/settings.json", "repo/.claude/settings.json", "repo/.claude/settings.local.json"] {
            let machine = denying(file, &[rule])?;
            assert_eq!(
                [machine.action(permission, denied)?, machine.action(permission, allowed)?],
                [Deny, Allow],
                "{rule}"
            );
        }
    }
    for (rule, permission) in [
        ("Write", "edit"),
        ("WebSearch", "websearch"),
        ("Bash(*)", "bash"),
        ("Web*", "webfetch"),
        ("mcp__*", "mcp"),
        ("*", "read"),
    ] {
        assert_eq!(denying("repo/.claude/settings.json", &[rule])?.action(permission, "a_b")?, Deny, "{rule}");
    }
    let moot = ["NotebookEdit(a)", "PowerShell(rm *)", "Agent(model:opus)", "# A heading"];
    let machine = denying("repo/.claude/settings.json", &moot)?;
    assert_eq!([machine.action("edit", "a")?, machine.action("task", "general")?], [Allow; 2]);
    Ok(())
}

#[test]
fn claude_codes_paths_follow_gitignore() -> Result<()> {
    for (rule, denied, allowed) in [
        ("Read(./secrets/**)", "repo/secrets/a/b", "repo/secrets.md"),
        ("Read(secrets)", "repo/x/secrets/a", "home/secrets/a"),
        ("Read(**/repo/**)", "repo/x/repo/a", "repo/a"),
        ("Read(*.pem)", "repo/x/a.pem", "repo/a.pem.md"),
        ("Read(**/*.{key,p12})", "repo/a.p12", "repo/a.p13"),
        ("Read(id_[rd]sa)", "repo/id_rsa", "repo/id_xsa"),
        ("Read(~/.aws/**)", "home/.aws/credentials", "repo/.aws/credentials"),
        ("Read(~/*rc)", "home/.bashrc", "home/code/src/a"),
        ("Read(/ROOTother/key)", "other/key", "repo/other/key"),
        ("Edit(/*.md)", "repo/a.md", "repo/docs/a.md"),
        ("Write(gen/api/)", "repo/gen/api/a", "repo/x/gen/api/a"),
    ] {
        let machine = denying("repo/.claude/settings.json", &[rule])?;
        let action = |name, path| machine.action(name, &machine.path(path).to_string_lossy());
        assert_eq!([action("edit", denied)?, action("edit", allowed)?], [Deny, Allow], "{rule}");
        assert_eq!(action("read", denied)? == Deny, rule.starts_with("Read"), "{rule}");
    }
    Ok(())
}

#[test]
fn there_deny_beats_ask_and_both_beat_every_allow() -> Result<()> {
    let mut machine = denying("home/.claude/settings.json", &["Bash(git push *)"])?;
    machine.write("repo/.claude/settings.json", r#"{ "permissions": { "ask": ["Bash(git *)"] } }"#)?;
    machine.set("SPRAG_CONFIG_CONTENT", r#"{ "permission": "allow" }"#);
    assert_eq!(
        ["git push", "git log", "ls"].map(|line| machine.action("bash", line).ok()),
        [Deny, Ask, Allow].map(Some)
    );
    Ok(())
}

#[test]
fn restrictions_hold_in_every_form_of_opencodes() -> Result<()> {
    let list = json!([{"action": "shell", "resource": "rm *", "effect": "deny"}]);
    for settings in [
        json!({"permissions": list}),
        json!({"agents": {"build": {"permissions": list}}}),
        json!({"permissions": {"bash": "deny"}}),
        json!({"permission": {"Shell": {"rm *": "deny"}}}),
        json!({"tools": {"Bash": false}}),
        json!({"rules": [{"tool": "bash", "action": "deny"}]}),
    ] {
        let machine = Machine::new()?;
        machine.write("repo/opencode.json", settings.to_string())?;
        assert_eq!(machine.action("bash", "rm x")?, Deny, "{settings}");
    }
    Ok(())
}

#[test]
fn a_restriction_that_is_not_understood_is_an_error() -> Result<()> {
    let claude = ".claude/settings.json";
    for (file, text) in [
        (claude, r#"{ "permissions": { "deny": ["Bash(git push"] } }"#),
        (claude, r#"{ "permissions": { "deny": ["Bsah(rm *)"] } }"#),
        (claude, r#"{ "permissions": { "deny": ["rm -rf"] } }"#),
        (claude, r#"{ "permissions": { "deny": ["sudo"] } }"#),
        (claude, r#"{ "permissions": { "deny": ["mcp__db__query(drop *)"] } }"#),
        (claude, r#"{ "permissions": { "deny": "Bash" } }"#),
        (claude, r#"{ "permissions": { "Deny": ["Bash"] } }"#),
        (claude, r#"{ "deny": ["Bash"] }"#),
        (claude, r#"{ "permissions": { "deny": ["Bash"] "#),
        ("opencode.json", r#"{ "permissions": [{ "action": "shell", "effect": "deny" }] }"#),
        ("opencode.json", r#"{ "permissions": [{ "action": "shel", "resource": "*", "effect": "deny" }] }"#),
        ("opencode.json", r#"{ "permissions": { "deny": ["Bash"] } }"#),
        ("opencode.json", r#"{ "permisions": [] }"#),
        ("opencode.json", r#"{ "agents": [{ "id": "build", "permission": "deny" }] }"#),
        ("opencode.json", r#"{ "permission": { "Bash(rm *)": "deny" } }"#),
        ("opencode.json", r#"{ "bash": { "rm *": "deny" } }"#),
        ("opencode.json", r#"{ "experimental": { "policies": [{ "action": "tool.use", "effect": "deny" }] } }"#),
        (".sprag/commands/c.md", "---\npermission:\n  bash: deny\n---\nGo"),
    ] {
        let machine = Machine::new()?;
        machine.write(&format!("repo/{file}"), text)?;
        assert!(machine.error().starts_with(&format!("repo/{file}:")), "{text} gave {}", machine.error());
    }
    Ok(())
}

#[test]
fn a_rule_that_a_later_one_hides_earns_a_warning() -> Result<()> {
    for (rules, is_hidden) in [
        (r#"{ "bash": { "git push *": "deny", "*": "allow" } }"#, true),
        (r#"{ "bash": { "git log": "allow", "git *": "ask" } }"#, true),
        (r#"{ "edit": "deny", "*": "ask" }"#, true),
        (r#"{ "bash": { "*": "allow", "git push *": "deny" } }"#, false),
        (r#"{ "bash": { "git push *": "deny", "git *": "deny" } }"#, false),
    ] {
        let warnings = Machine::with_sprag_json(format!(r#"{{ "permission": {rules} }}"#))?.load()?.warnings;
        assert_eq!(warnings.concat().contains("hides it"), is_hidden, "{rules}");
    }
    Ok(())
}

#[test]
fn the_paths_of_claude_codes_sandbox_become_rules() -> Result<()> {
    let machine = Machine::new()?;
    let filesystem = json!({
        "denyRead": ["./private", machine.path(""), "**/*.pem"],
        "allowRead": [".", "~/notes"],
        "denyWrite": ["./gen/**"],
        "allowWrite": ["/tmp"],
    });
    let credentials = json!({"files": [{"path": "~/notes/key", "mode": "deny"}]});
    let sandbox = json!({"enabled": true, "filesystem": filesystem, "credentials": credentials});
    machine.write("repo/.claude/settings.json", json!({"sandbox": sandbox}).to_string())?;
    let settings = machine.load_as_is()?;
    let policy = settings.policy(Mode::Build, Baseline::Trusting, settings.library.default_agent(), &[]);
    for (permission, path, expected) in [
        ("read", "home/a", Deny),
        ("read", "home/notes/a", Allow),
        ("read", "home/notes/key", Deny),
        ("read", "repo/src/a", Allow),
        ("read", "repo/private/a", Deny),
        ("read", "repo/src/a.pem", Deny),
        ("edit", "repo/gen/a", Deny),
        ("edit", "repo/src/a", Allow),
    ] {
        let absolute = machine.path(path).to_string_lossy().into_owned();
        let spelling = Spelling::exact(path.strip_prefix("repo/").unwrap_or(&absolute));
        let subject = Subject { spelling, aliases: vec![Spelling::exact(&absolute)] };
        assert_eq!(policy.action(permission, &subject, &[]), expected, "{permission} {path}");
    }
    Ok(())
}

#[test]
fn what_sprag_cannot_enforce_of_that_sandbox_stops_the_run_until_the_user_decides() -> Result<()> {
    let (user, project) = ("home/.config/sprag/sprag.json", "repo/sprag.json");
    let hosts = json!({"network": {"allowedDomains": ["a.test"]}});
    let variable = |name| json!({"credentials": {"envVars": [{"name": name, "mode": "deny"}]}});
    let harmless = json!({"autoAllowBashIfSandboxed": true, "excludedCommands": ["docker"],
        "network": {"deniedDomains": [], "allowLocalBinding": true}});
    for (sandbox, is_on, (file, own), error) in [
        (&hosts, true, (user, json!({})), r#""sandbox": {"network": false}"#),
        (&json!({"network": {"deniedDomains": ["a.test"]}}), true, (user, json!({})), "deniedDomains"),
        (&hosts, true, (project, json!({"network": true})), "allowedDomains"),
        (&hosts, true, (user, json!({"network": false, "enabled": false})), "allowedDomains"),
        (&hosts, true, (project, json!({"network": false})), "no error"),
        (&hosts, true, (user, json!({"network": true})), "no error"),
        (&hosts, false, (user, json!({})), "no error"),
        (&harmless, true, (user, json!({})), "no error"),
        (&json!({"denyRead": ["a"]}), true, (user, json!({})), "looks like a restriction"),
        (&variable("A_TOKEN"), true, (user, json!({})), "no error"),
        (&variable("CUSTOMER"), true, (user, json!({})), "unset it"),
    ] {
        let mut machine = Machine::new()?;
        ["A_TOKEN", "CUSTOMER"].iter().for_each(|name| machine.set(name, "value-4711"));
        machine.write("home/.claude/settings.json", json!({"sandbox": {"enabled": is_on}}).to_string())?;
        machine.write("repo/.claude/settings.json", json!({"sandbox": sandbox}).to_string())?;
        machine.write(file, json!({"sandbox": own}).to_string())?;
        assert!(machine.error().contains(error), "{sandbox} with {own} gave {}", machine.error());
    }
    Ok(())
}
