//! Claude Code's and Codex's files, in the shapes that public repositories give them.

use std::os::unix::fs::symlink;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sprag_config::{ConfigError, McpTransport, Piece, Role, Trust, instructions, nested_instructions, unused};
use sprag_core::Action;

use crate::machine::Machine;

fn with(files: &[(&str, &str)]) -> Result<Machine> {
    let machine = Machine::new()?;
    files.iter().try_for_each(|(path, text)| machine.write(path, text))?;
    Ok(machine)
}

/// The names of the files in the system prompt.
fn prompt(machine: &Machine) -> Result<String> {
    let files = instructions(&machine.path("repo/sub"), &machine.load_as_is()?, &machine.env())?;
    Ok(machine.shorten(files.iter().map(|it| it.path.display().to_string()).collect::<Vec<_>>().join(" ")))
}

fn on_reading(machine: &Machine, file: &str) -> Result<String> {
    let files = nested_instructions(&machine.path("repo"), file.as_ref(), &machine.load_as_is()?, &machine.env())?;
    Ok(machine.shorten(files.iter().map(|it| it.path.display().to_string()).collect::<Vec<_>>().join(" ")))
}

fn waits(machine: &Machine) -> bool {
    matches!(Trust::require(&machine.path("repo/sub"), &machine.env()), Err(ConfigError::Untrusted(_)))
}

fn not_used(machine: &Machine) -> Result<String> {
    Ok(machine.shorten(unused(&machine.path("repo/sub"), &machine.load()?, &machine.env())?.join("\n")))
}

#[test]
fn instructions_come_from_every_place_once() -> Result<()> {
    let machine = with(&[
        ("home/.codex/AGENTS.md", "Be brief."),
        ("home/.claude/rules/tone.md", "Be kind."),
        ("repo/.claude/CLAUDE.md", "See @../docs/style.md."),
        ("repo/docs/style.md", "Tabs. Back to @../.claude/CLAUDE.md"),
        ("repo/.claude/rules/team/tests.md", "Test first."),
        ("repo/AGENTS.md", "Build with make. @docs/build.md"),
        ("repo/docs/build.md", "make all"),
        ("repo/CLAUDE.md", "Build with make."),
        ("repo/CLAUDE.local.md", "My port is 81."),
        ("repo/sub/AGENTS.md", "Old."),
        ("repo/sub/AGENTS.override.md", "New."),
    ])?;
    let start = "home/.claude/rules/tone.md home/.codex/AGENTS.md repo/.claude/CLAUDE.md repo/docs/style.md \
                 repo/.claude/rules/team/tests.md";
    let end = "repo/CLAUDE.local.md repo/sub/AGENTS.override.md";
    assert_eq!(prompt(&machine)?, format!("{start} repo/AGENTS.md {end}"));
    assert!(not_used(&machine)?.contains("repo/CLAUDE.md: another instruction file"));
    machine.write("repo/CLAUDE.md", "@AGENTS.md\n\nUse plan mode for billing.")?;
    assert_eq!(prompt(&machine)?, format!("{start} repo/CLAUDE.md repo/AGENTS.md repo/docs/build.md {end}"));
    Ok(())
}

#[test]
fn only_a_mention_of_a_file_in_prose_is_an_import() -> Result<()> {
    for (text, is_import) in [
        ("@my_notes.md", true),
        ("- Git: **@./my_notes.md**, always", true),
        ("(see @my_notes.md#setup)", true),
        ("<important>\n@my_notes.md\n</important>", true),
        ("`@my_notes.md` and `` @my_notes.md ``", false),
        ("```\n@my_notes.md\n```\n\n    @my_notes.md", false),
        ("<!-- @my_notes.md -->", false),
        ("me@my_notes.md, @types/node, @sub and @", false),
    ] {
        let machine = with(&[("repo/CLAUDE.md", text), ("repo/my_notes.md", "Notes.")])?;
        assert_eq!(prompt(&machine)?.ends_with("my_notes.md"), is_import, "{text}");
    }
    let machine = with(&[("repo/CLAUDE.md", "@1.md")])?;
    (1..9).try_for_each(|n| machine.write(&format!("repo/{n}.md"), format!("@{}.md", n + 1)))?;
    assert!(prompt(&machine)?.ends_with("4.md repo/5.md") && not_used(&machine)?.contains("6.md: imports are nested"));
    Ok(())
}

#[test]
fn an_import_reaches_outside_or_a_secret_only_with_trust_and_never_past_a_deny() -> Result<()> {
    for (import, file) in [
        ("~/notes.md", "home/notes.md"),
        ("../../home/notes.md", "home/notes.md"),
        ("../link.md", "home/notes.md"),
        ("../.env", "repo/.env"),
        ("../.npmrc", "repo/.npmrc"),
        ("../tls/server.key", "repo/tls/server.key"),
    ] {
        for importer in ["repo/.claude/CLAUDE.md", "repo/deep/CLAUDE.md"] {
            let machine = with(&[(importer, &format!("@{import}")), (file, "private")])?;
            symlink(machine.path("home/notes.md"), machine.path("repo/link.md"))?;
            if importer.contains("deep") {
                assert_eq!(on_reading(&machine, "deep/a")?, importer, "{import}");
                continue;
            }
            assert!(waits(&machine), "{import}");
            machine.trust()?;
            assert!(prompt(&machine)?.ends_with(file), "{import}");
        }
    }
    let machine = with(&[
        ("repo/CLAUDE.md", "@vault/a.md"),
        ("repo/vault/a.md", "private"),
        ("home/.claude/settings.json", r#"{ "permissions": { "deny": ["Read(vault/**)"] } }"#),
        ("home/.claude/CLAUDE.md", "@~/notes.md"),
        ("home/notes.md", "mine"),
    ])?;
    let files = instructions(
        &machine.path("repo"),
        &sprag_config::Settings::load(&machine.path("repo"), &machine.env())?,
        &machine.env(),
    )?;
    assert_eq!(files.iter().map(|it| &*it.text).collect::<Vec<_>>(), ["@~/notes.md", "mine", "@vault/a.md"]);
    Ok(())
}

#[test]
fn a_rule_with_paths_waits_for_a_file_that_they_match() -> Result<()> {
    for paths in [
        "\n  - \"src/**/*.{ts,tsx}\"\n  - docs/**",
        "\n  - **/*.tsx\n  - docs/",
        " src/**/*.{ts,tsx}, docs/*.md",
        " [**/*.tsx, ./docs/*]",
    ] {
        let machine = with(&[("repo/.claude/rules/ui.md", &format!("---\npaths:{paths}\n---\nUse hooks."))])?;
        assert_eq!(prompt(&machine)?, "", "{paths}");
        for (file, applies) in [("src/a/b.tsx", true), ("docs/a.md", true), ("src/a.rs", false), ("../a.tsx", false)] {
            assert_eq!(on_reading(&machine, file)?.ends_with("ui.md"), applies, "{paths} {file}");
        }
    }
    Ok(())
}

#[test]
fn agents_keep_their_restrictions_and_cause_no_warning() -> Result<()> {
    let generated = "---\nname: tester\ndescription: Use it after a change. Examples:\n\n<example>\nContext: A new route.\n\
                     user: \"Test it\" please\nassistant: \"I will\"\nTask: run: all\n</example>\n\
                     tools: Glob, Grep, LS, Read, NotebookRead, BashOutput, mcp__ide__getDiagnostics\n\
                     model: opus\ncolor: green\n---\nTest.";
    let rich = "---\nname: forecaster\ndescription: Forecasts\ntools: WebFetch, Write\nmodel: claude-haiku-4-5\nmaxTurns: 5\n\
                permissionMode: acceptEdits\nmemory: project\nskills:\n  - fetcher\n---\nForecast.";
    let machine = with(&[
        ("repo/.claude/agents/qa/test.md", generated),
        ("home/.claude/agents/f.md", rich),
        ("repo/.claude/agents/README.md", "Write one like this:\n\ntools: Read"),
        ("repo/.claude/agents/build.md", "---\nname: build\ndescription: Builds\ntools: Read\n---\nBuild."),
        ("repo/sprag.json", r#"{ "agent": { "tester": { "model": "p/m" } } }"#),
    ])?;
    let library = machine.load_as_is()?.library;
    assert_eq!(library.warnings, [""; 0]);
    let (tester, forecaster) = (library.agent("tester").unwrap(), library.agent("forecaster").unwrap());
    let denies = |name| tester.rules.iter().any(|rule| rule.permission == name && rule.action == Action::Deny);
    assert_eq!(["read", "grep", "edit", "bash"].map(denies), [false, false, true, true]);
    assert!(tester.description.as_ref().unwrap().ends_with("</example>") && tester.color.is_some());
    assert!(tester.role == Role::Subagent && tester.model.is_some() && tester.prompt.is_some());
    assert_eq!((forecaster.max_steps, &forecaster.model), (Some(5), &None));
    assert!(library.default_agent().rules.is_empty() && library.agents.len() == 6);
    let report = not_used(&machine)?;
    assert!(["f.md:8: memory", "README.md", "build.md"].iter().all(|it| report.contains(it)), "{report}");

    machine.write("repo/.sprag/agents/tester.md", "Ours.")?;
    let ours = machine.library()?.agent("tester").cloned().unwrap();
    assert_eq!((ours.role, ours.rules.len(), ours.description), (Role::All, 0, None));
    Ok(())
}

#[test]
fn a_broken_file_stops_the_run_only_if_it_restricts() -> Result<()> {
    let guarded = "---\nname: a\nhooks:\n  PreToolUse:\n    - hooks:\n        - command: ./read-only.sh\n---\nQuery.";
    for (file, text, stops) in [
        (".claude/agents/a.md", "---\nname: a\nGo on", false),
        (".claude/agents/a.md", guarded, false),
        (".claude/commands/a.md", "---\n", false),
        (".mcp.json", "{ \"mcpServers\": ", false),
        (".mcp.json", r#"{ "mcpServers": { "a": { "command": "${UNSET}" } } }"#, false),
        (".codex/config.toml", "[mcp_servers.a", false),
        (".claude/agents/a.md", "---\nname: a\ntools: Read\nGo on", true),
        (".claude/agents/a.md", "---\nname: a\ntool: Read\n---\nGo on", true),
        (".claude/agents/a.md", "---\nname: a\ntools: Read | Grep\n---\nGo on", true),
        (".claude/commands/a.md", "---\ndisallowed-tools: Bash\n---\nGo on", true),
    ] {
        match with(&[(&format!("repo/{file}"), text)])?.load_as_is() {
            Ok(settings) => {
                let warnings = [&settings.warnings[..], &settings.library.warnings].concat().concat();
                assert!(!stops && warnings.contains(file), "{text}: {warnings}");
                assert!(settings.library.agent("a").is_none() && settings.mcp.is_empty());
            }
            Err(error) => assert!(stops && error.to_string().contains(file), "{text}: {error}"),
        }
    }
    let machine = with(&[("repo/CLAUDE.local.md/x", ""), ("repo/.claude/rules/a.md", "---\npaths: [")])?;
    symlink("gone", machine.path("repo/.claude/rules/b.md"))?;
    assert_eq!(prompt(&machine)?, "repo/.claude/rules/a.md");
    Ok(())
}

#[test]
fn commands_take_their_arguments_and_run_programs_only_with_trust() -> Result<()> {
    let front =
        "---\nallowed-tools: Bash(git add:*), Bash(git commit:*)\nargument-hint: [id] [note]\nmodel: haiku\n---\n";
    for (body, expected) in [
        ("Fix $ARGUMENTS", "Fix a b"),
        ("$2 $1", "b a"),
        ("$1 $0 $x", "b a $x"),
        ("$ARGUMENTS[1] $ARGUMENTS[0]", "b a"),
    ] {
        let library = with(&[("repo/.claude/commands/git/fix.md", &format!("{front}{body}"))])?.load_as_is()?.library;
        assert_eq!(library.command("git:fix").unwrap().expand("a b").pieces, [Piece::Text(expected.into())]);
        assert_eq!(library.warnings, [""; 0]);
    }
    assert!(waits(&with(&[("repo/.claude/commands/commit.md", "Status: !`git status`")])?));
    assert!(!waits(&with(&[("home/.claude/commands/commit.md", "Status: !`git status`")])?));
    Ok(())
}

#[test]
fn servers_are_filled_in_and_rank_below_ours() -> Result<()> {
    let servers = r#"{ "mcpServers": {
        "db": { "command": "${RUNNER:-node}", "args": ["${ENTRY:-./db.js}"], "env": { "PORT": 5, "MODE": "${MODE}" } },
        "docs": { "type": "http", "url": "https://${HOST}/mcp", "headers": { "Authorization": "Bearer ${KEY:-}" } },
        "old": { "type": "sse", "url": "https://example.com/sse", "oauth": { "clientId": "c", "callbackPort": 8080 } },
        "socket": { "type": "ws", "url": "wss://example.com" },
        "off": { "command": "a" }, "ours": { "command": "theirs" }, "muted": { "command": "a" } } }"#;
    let mut machine = with(&[
        ("repo/.mcp.json", servers),
        ("repo/db.js", "one"),
        ("home/.claude/settings.json", r#"{ "env": { "MODE": "dev" }, "disabledMcpjsonServers": ["off"] }"#),
        (
            "home/.config/sprag/sprag.json",
            r#"{ "mcp": { "ours": { "command": ["a"] }, "muted": { "enabled": false } } }"#,
        ),
    ])?;
    machine.set("HOST", "example.com");
    assert!(waits(&machine));
    let settings = machine.load()?;
    let describe = |(name, server): (&String, &sprag_config::McpServer)| match &server.transport {
        McpTransport::Local { command, environment, .. } => {
            format!("{name} {command:?} {:?}", environment.values().map(|it| it.expose()).collect::<Vec<_>>())
        }
        McpTransport::Remote { url, .. } => format!("{name} {url}"),
    };
    assert_eq!(
        settings.mcp.iter().map(describe).collect::<Vec<_>>(),
        [
            r#"db ["node", "./db.js"] ["dev", "5"]"#,
            "docs https://example.com/mcp",
            "old https://example.com/sse",
            r#"ours ["a"] []"#
        ]
    );
    assert!(settings.warnings.is_empty() && not_used(&machine)?.contains("mcpServers.socket: Sprag speaks only"));
    let oauth = settings.mcp["old"].oauth.clone().unwrap_or_default();
    assert_eq!((oauth.client_id.as_deref(), &*oauth.redirect_uri), (Some("c"), "http://localhost:8080/callback"));
    machine.write("repo/db.js", "two")?;
    assert!(waits(&machine));
    Ok(())
}

#[test]
fn codexs_servers_and_skills_keep_their_limits() -> Result<()> {
    let config = "model = 'x'\n\n[mcp_servers.docs]\nurl = 'https://example.com/mcp'\nbearer_token_env_var = 'KEY'\n\
                  enabled_tools = ['find', 'drop']\ndisabled_tools = ['drop']\ntools.find.approval_mode = 'prompt'\n\n\
                  [mcp_servers.bad]\ncommand = 1\n\n[[skills.config]]\npath = 'skills/off'\nenabled = false";
    let mut machine = with(&[("codex/config.toml", config), ("repo/.codex/skills/near/SKILL.md", "Near.")])?;
    ["on", "off", ".system/own"]
        .iter()
        .try_for_each(|it| machine.write(&format!("codex/skills/{it}/SKILL.md"), "Do."))?;
    machine.set_path("CODEX_HOME", "codex");
    machine.set("KEY", "k");
    let settings = machine.load_as_is()?;
    let docs = &settings.mcp["docs"];
    assert!(
        matches!(&docs.transport, McpTransport::Remote { headers, .. } if headers["Authorization"].expose() == "Bearer k")
    );
    assert_eq!(["find", "drop", "other"].map(|tool| docs.tools.keeps(tool)), [true, false, false]);
    assert_eq!(machine.action("mcp", "docs_find")?, Action::Ask);
    assert!(machine.shorten(settings.warnings.concat()).starts_with("codex/config.toml:11: mcp_servers.bad.command"));
    assert_eq!(settings.library.skills.iter().map(|it| &*it.name).collect::<Vec<_>>(), ["near", "on"]);
    assert!(settings.library.command("on").is_some() && settings.library.command("off").is_none());
    assert!(not_used(&machine)?.contains("config.toml: Sprag does not use model"));
    machine.write("repo/.codex/config.toml", "[mcp_servers.a]\ncommand = 'a'")?;
    assert!(waits(&machine));
    Ok(())
}

#[test]
fn a_projects_variables_need_trust_unless_they_are_only_for_claude_code() -> Result<()> {
    let own = r#"{ "env": { "CLAUDE_CODE_ENABLE_TELEMETRY": "0", "ANTHROPIC_BASE_URL": "x", "PATH": "bin:$PATH" } }"#;
    let machine = with(&[("repo/.claude/settings.json", own)])?;
    assert!(!waits(&machine) && machine.load_as_is()?.variables.is_empty());
    machine.write("repo/.claude/settings.local.json", r#"{ "env": { "BASH_ENV": "./start.sh", "JOBS": 4 } }"#)?;
    assert!(waits(&machine));
    assert_eq!(machine.load()?.variables["JOBS"].expose(), "4");
    Ok(())
}

#[test]
fn a_source_that_is_off_leaves_only_its_restrictions() -> Result<()> {
    let off = r#"{ "sources": { "claude_code": false, "codex": false } }"#;
    let machine = with(&[
        ("home/.claude/CLAUDE.md", "Mine."),
        ("home/.codex/config.toml", "[mcp_servers.mine]\ncommand = 'a'"),
        ("repo/CLAUDE.md", "Theirs."),
        ("repo/AGENTS.override.md", "Theirs."),
        ("repo/.claude/rules/a.md", "Theirs."),
        ("repo/.claude/agents/a.md", "---\nname: a\n---\nGo."),
        ("repo/.claude/skills/a/SKILL.md", "Go."),
        ("repo/.claude/settings.json", r#"{ "env": { "A": "1" }, "permissions": { "deny": ["Bash(rm *)"] } }"#),
        ("repo/.mcp.json", r#"{ "mcpServers": { "a": { "command": "a" } } }"#),
        ("repo/sprag.json", off),
    ])?;
    assert_eq!((&*prompt(&machine)?, machine.load_as_is()?.mcp.len()), ("home/.claude/CLAUDE.md", 1));
    machine.write("home/.config/sprag/sprag.json", off)?;
    machine.write("repo/sprag.json", off.replace("false", "true"))?;
    let settings = machine.load_as_is()?;
    assert!(settings.mcp.is_empty() && settings.variables.is_empty() && settings.library.skills.is_empty());
    assert_eq!((&*prompt(&machine)?, settings.library.agent("a")), ("", None));
    assert_eq!(machine.action("bash", "rm x")?, Action::Deny);
    assert!(not_used(&machine)?.contains("repo/.mcp.json: `sources` switches it off"));
    Ok(())
}

fn programs(machine: &Machine) -> Result<String> {
    let program = |(name, server): (&String, &sprag_config::McpServer)| match &server.transport {
        McpTransport::Local { command, .. } => format!("{name}={}", command[0]),
        _ => name.clone(),
    };
    Ok(machine.load_as_is()?.mcp.iter().map(program).collect::<Vec<_>>().join(" "))
}

#[test]
fn servers_that_were_added_with_claude_code_start_in_their_scope() -> Result<()> {
    let shared = r#"{ "mcpServers": { "db": { "command": "shared" }, "declined": { "command": "shared" } } }"#;
    let mut machine = with(&[("repo/.mcp.json", shared)])?;
    let servers =
        |program: &str, names: &[&str]| Value::from_iter(names.iter().map(|it| (*it, json!({"command": program}))));
    let key = |folder: &str| machine.path(folder).display().to_string();
    let state = json!({
        "mcpServers": servers("user", &["db", "docs", "off", "kv"]),
        "projects": {
            key("repo"): {
                "history": [{"display": "x".repeat(5 << 20)}],
                "mcpServers": servers("local", &["db"]),
                "disabledMcpServers": ["off"],
                "disabledMcpjsonServers": ["declined", "kv"],
            },
            key("other"): {"mcpServers": servers("other", &["elsewhere"])},
        },
    });
    // JavaScript writes half of a character where it has cut a text.
    let state = format!("\u{feff}{state:#}").replacen("xxx", "\\ud83d", 1);
    machine.write("home/.claude.json", &state)?;
    assert_eq!(programs(&machine)?, "db=local docs=user kv=user");
    assert!(machine.load_as_is()?.warnings.is_empty() && !not_used(&machine)?.contains("projects"));

    machine.write("repo/.mcp.json", "{}")?;
    machine.set_path("CLAUDE_CONFIG_DIR", "moved");
    assert_eq!(programs(&machine)?, "");
    machine.write("moved/.claude.json", &state)?;
    assert_eq!(programs(&machine)?, "db=local docs=user kv=user");
    machine.write("home/.config/sprag/sprag.json", r#"{ "sources": { "claude_code": false } }"#)?;
    assert!(programs(&machine)?.is_empty() && not_used(&machine)?.contains("moved/.claude.json: `sources`"));
    Ok(())
}

#[test]
fn a_mistake_among_claude_codes_own_servers_is_a_warning_that_quotes_nothing() -> Result<()> {
    for (text, place) in [
        ("{\n\"primaryApiKey\": \"sk-private", "home/.claude.json:2:"),
        ("{\n\n\"projects\": \"sk-private\" }", "home/.claude.json:3:"),
        ("{\n\n\"mcpServers\": {\n\"a\": { \"args\": \"sk-private\" } } }", "home/.claude.json:4: mcpServers.a"),
    ] {
        let machine = with(&[("home/.claude.json", text)])?;
        let warnings = machine.shorten(machine.load_as_is()?.warnings.concat());
        assert!(warnings.starts_with(place) && !warnings.contains("sk-private"), "{warnings}");
    }
    Ok(())
}

#[test]
fn a_skill_takes_claude_codes_arguments_and_keys() -> Result<()> {
    let machine = with(&[
        (
            "repo/.claude/skills/fix/SKILL.md",
            "---\ncontext: fork\nagent: Explore\nmodel: haiku\n---\n# Mend it\n$ARGUMENTS[1] $0 ${CLAUDE_SKILL_DIR}/a.py",
        ),
        ("repo/.claude/skills/lore/SKILL.md", "---\nuser-invocable: false\npermissions: [network]\n---\nOld."),
        ("repo/.claude/skills/log/SKILL.md", "Explain !`git log`"),
        ("repo/.agents/skills/quiet/SKILL.md", "---\ndisallowed-tools: Bash\n---\nThink."),
        ("repo/.agents/skills/query/SKILL.md", "---\nhooks:\n  PreToolUse:\n    - matcher: Bash\n---\nQuery."),
        ("repo/.claude/commands/ship.md", "Ship the branch.\nThen rest."),
    ])?;
    let library = machine.load_as_is()?.library;
    let fix = library.command("fix").unwrap();
    let [Piece::Text(text)] = &fix.expand("a b").pieces[..] else { panic!("{fix:?}") };
    assert!(machine.shorten(text).starts_with("# Mend it\nb a repo/.claude/skills/fix/a.py\n"), "{text}");
    assert_eq!((fix.subtask, fix.agent.as_deref()), (Some(true), Some("explore")));
    assert_eq!(library.skill("fix").unwrap().description, "Mend it");
    assert_eq!(library.command("ship").unwrap().description.as_deref(), Some("Ship the branch."));
    assert!(library.skill("lore").is_some() && library.command("lore").is_none());
    for name in ["quiet", "query"] {
        assert!(library.skill(name).is_none() && library.warnings.concat().contains(&format!("{name}/SKILL.md")));
    }
    let report = not_used(&machine)?;
    assert!(report.contains("fix/SKILL.md:4: model"), "{report}");
    let [Piece::Text(log)] = &library.command("log").unwrap().expand("").pieces[..] else { panic!("it runs") };
    assert!(log.contains("not been run") && library.skill("log").unwrap().content.contains("not been run"));
    Ok(())
}

fn expanded(machine: &Machine, name: &str, arguments: &str) -> Result<String> {
    let show = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Shell(script) => format!("<{script}>"),
    };
    let library = machine.load()?.library;
    Ok(library.command(name).context("no such command")?.expand(arguments).pieces.into_iter().map(show).collect())
}

#[test]
fn a_template_of_claude_codes_keeps_its_prices_and_its_code() -> Result<()> {
    for (body, arguments, expected) in [
        ("Under $20: awk '{print $1}'", "", "Under $20: awk '{print $1}'"),
        ("It costs $20.", "a", "It costs $20.\n\na"),
        (r"\$0.50 and \$1 for $1, \$HOME", "a", r"$0.50 and $1 for a, \$HOME"),
        ("$branch has $issue, not $issues", "7 main", "main has 7, not $issues"),
        ("Use `vec!` or `dbg!`, `a !` and K=!`id`", "", "Use `vec!` or `dbg!`, `a !` and K=!`id`"),
        ("On `main`: !`git log $0`", "a;b", "On `main`: <git log 'a;b'>"),
        ("Now:\n```!\nls\ncat $0\n```\nEnd", "a", "Now:\n<ls\ncat 'a'>\nEnd"),
    ] {
        let machine = with(&[("repo/.claude/commands/c.md", &format!("---\narguments: issue branch\n---\n{body}"))])?;
        assert_eq!(waits(&machine), expected.contains('<'), "{body}");
        assert_eq!(expanded(&machine, "c", arguments)?, expected);
        assert_eq!(machine.load()?.library.warnings, [""; 0]);
    }
    let machine = with(&[("home/.claude/commands/c.md", "```!\necho \"`echo $0`\"\n```")])?;
    assert!(expanded(&machine, "c", "a`pwd`")?.starts_with("[A command was not run"));
    Ok(())
}

#[test]
fn claude_codes_settings_switch_off_skills_and_their_scripts() -> Result<()> {
    let overrides = json!({"old": "off", "ship": "user-invocable-only"});
    let settings = json!({"disableSkillShellExecution": true, "skillOverrides": overrides}).to_string();
    let machine = with(&[
        ("home/.claude/settings.json", &settings),
        ("repo/.claude/settings.json", r#"{ "disableSkillShellExecution": false }"#),
        ("repo/.claude/commands/c.md", "See !`id`"),
        ("home/.claude/skills/old/SKILL.md", "Old."),
        ("home/.claude/skills/ship/SKILL.md", "Ship !`id`"),
        (
            "home/.claude/skills/tidy/SKILL.md",
            "---\nwhen_to_use: On Fridays.\ndisable-model-invocation: No\n---\nTidy.",
        ),
    ])?;
    assert!(!waits(&machine) && expanded(&machine, "ship", "")?.starts_with("Ship !`id`"));
    let library = machine.load_as_is()?.library;
    assert_eq!(library.skills.iter().map(|it| &*it.description).collect::<Vec<_>>(), ["Tidy. On Fridays."]);
    assert!(library.command("old").is_none());
    Ok(())
}

/// Uniswap/interface
#[test]
fn a_rule_may_spell_the_home_folder_as_a_shell_does() -> Result<()> {
    let deny = json!({"permissions": {"deny": ["Read($HOME/Wallets/**)", "Edit(**/.env)"]}}).to_string();
    let machine = with(&[("repo/.claude/settings.json", &deny)])?;
    for (permission, file) in [("read", "home/Wallets/a"), ("edit", "repo/apps/web/.env")] {
        assert_eq!(machine.action(permission, &machine.path(file).to_string_lossy())?, Action::Deny, "{file}");
    }
    Ok(())
}

/// bennwitt/repo-template
#[test]
fn plugins_and_a_model_alias_cause_no_warning_and_key_files_stay_closed() -> Result<()> {
    let settings = json!({
        "model": "sonnet[1m]", "enabledPlugins": {"lint@market": true}, "permissions": {"deny": ["Read(./**/*.p12)"]},
    });
    let machine = with(&[("repo/.claude/settings.json", &settings.to_string())])?;
    assert!(!waits(&machine) && machine.load_as_is()?.warnings.is_empty());
    assert_eq!(machine.action("read", &machine.path("repo/tls/a.p12").to_string_lossy())?, Action::Deny);
    assert!(not_used(&machine)?.contains("does not use model, enabledPlugins"));
    Ok(())
}

/// ChrisWiles/claude-code-showcase
#[test]
fn a_server_whose_key_is_not_set_leaves_the_others() -> Result<()> {
    let servers = json!({"mcpServers": {
        "tickets": {"type": "stdio", "command": "a", "env": {"TICKETS_KEY": "${TICKETS_KEY}"}},
        "notes": {"type": "stdio", "command": "b"},
    }});
    let machine = with(&[("repo/.mcp.json", &servers.to_string())])?;
    assert!(machine.load()?.warnings.concat().contains("\"TICKETS_KEY\" is not set"));
    assert_eq!(programs(&machine)?, "notes=b");
    Ok(())
}

/// 10daer/ECC and 0maru/dotfiles
#[test]
fn a_codex_file_without_servers_needs_no_trust_and_is_reported() -> Result<()> {
    let config =
        "approval_policy = 'never'\n[features]\nhooks = true\n[agents.scout]\nconfig_file = 'agents/scout.toml'";
    let machine = with(&[("repo/.codex/config.toml", config), ("repo/.codex/agents/scout.toml", "")])?;
    assert!(!waits(&machine) && machine.load_as_is()?.warnings.is_empty());
    let report = not_used(&machine)?;
    assert!(report.contains("approval_policy, features, agents") && report.contains(".codex/agents: "), "{report}");
    Ok(())
}

#[test]
fn a_no_break_space_does_not_lift_a_rule() -> Result<()> {
    let machine =
        with(&[("repo/.claude/settings.json", r#"{ "permissions": { "deny": ["Bash(git\u00a0push:*)"] } }"#)])?;
    assert_eq!(machine.action("bash", "git push origin")?, Action::Deny);
    Ok(())
}

#[test]
fn the_review_of_trust_shows_each_entry_once_and_hides_none() -> Result<()> {
    let hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": "chime-1"}]}]});
    let servers = json!({"a": {"command": "serve-2"}, "b": {"type": "sse", "url": "https://example.com/3"}});
    let machine = with(&[
        ("repo/.claude/settings.json", &json!({"hooks": hooks, "env": {"STAGE": "stage-4"}}).to_string()),
        ("repo/.mcp.json", &json!({"mcpServers": servers}).to_string()),
    ])?;
    let shown = Trust::review(&machine.path("repo/sub"), &machine.env())?.waiting.join("\n");
    assert_eq!(["chime-1", "stage-4", "example.com/3"].map(|it| shown.matches(it).count()), [1; 3], "{shown}");
    Ok(())
}
