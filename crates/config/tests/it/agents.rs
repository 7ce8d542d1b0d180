//! Front matter as people write it.

use anyhow::Result;
use sprag_config::Agent;

use crate::machine::Machine;

/// The file adjusts a built-in agent.
fn load(text: &str) -> Result<(Option<Agent>, String)> {
    let machine = Machine::new()?;
    machine.write("repo/.opencode/agents/general.md", text)?;
    let library = machine.library()?;
    Ok((library.agent("general").cloned(), library.warnings.join("\n")))
}

fn with_front(front: &str) -> Result<(Option<Agent>, String)> {
    load(&format!("---\n{front}\n---\nBody"))
}

#[test]
fn a_sloppy_file_reads_like_a_clean_one() -> Result<()> {
    let clean = "description: 'Use: often'\ncolor: '#FF0000'\nhidden: true\npermission:\n  bash:\n    '*': deny";
    let expected = with_front(clean)?;
    assert_eq!((expected.0.as_ref().unwrap().rules.len(), &*expected.1), (1, ""));
    for text in [
        format!("\u{feff}\n--- \n{clean}\n---\n\nBody\n").replace('\n', "\r\n"),
        format!("---\n{}\n---\nBody", clean.replace('\'', "")),
        format!("---\n{}\n---\nBody", clean.replace("  ", "\t")),
        format!("---\n{}\n---\nBody", clean.replace("  ", "\u{a0}")),
        format!("---\n  {}\n---\nBody", clean.replace('\n', "\n  ")),
        format!("---\n# note\nmodel: inherit\n{}\n---\nBody", clean.replace("hidden: true", "Hidden:yes")),
    ] {
        assert_eq!(load(&text)?, expected, "{text}");
    }
    Ok(())
}

#[test]
fn restrictions_are_read_in_every_spelling() -> Result<()> {
    let others = "Deny list *, Deny bash *, Deny task *, Deny todowrite *, Deny question *, Deny skill *, \
                  Deny webfetch *, Deny websearch *, Deny lsp *";
    for (front, expected) in [
        ("permission: {edit: ask}\ntools:\n  write: false", "Deny edit *, Ask edit *"),
        ("tools:\n  Bash: no", "Deny bash *"),
        ("permissions:\n  write: deny", "Deny edit *"),
        ("permissions:\n  - action: shell\n    resource: 'rm *'\n    effect: deny", "Deny bash rm *"),
        ("permissions:\n- action: subagent\n  resource: *\n  effect: ask", "Ask task *"),
        ("disallowedTools: Write, Bash(rm:*)", "Deny edit *, Deny bash rm *"),
        ("permissionMode: plan", "Deny edit *, Deny bash *, Deny mcp *"),
        ("tools: Read, Grep, Glob", &format!("Deny edit *, {others}, Deny mcp:listed *")),
        (
            "tools:\n- read\n- grep\n- glob\n- Write\n- Bash(git diff:*)",
            &format!("{others}, Ask bash git diff *, Deny mcp:listed *"),
        ),
    ] {
        let (agent, warnings) = with_front(front)?;
        let rules = agent.expect(&warnings).rules.into_iter();
        let rules: Vec<_> =
            rules.map(|rule| format!("{:?} {} {}", rule.action, rule.permission, rule.pattern)).collect();
        assert_eq!(rules.join(", "), expected, "{front}");
    }
    Ok(())
}

#[test]
fn an_agent_whose_restrictions_cannot_be_read_stops_everything() -> Result<()> {
    for (text, line) in [
        ("---\nhidden: true\npermission:\n  edit: never\n---", 3),
        ("---\npermission:\n    edit: deny\n  bash: deny\n---", 2),
        ("---\npermission:\nedit: deny\n---", 3),
        ("---\npermision:\n  edit: deny\n---", 2),
        ("---\npermission:\n  bsah: deny\n---", 2),
        ("---\ntools: bash: false\n---", 2),
        ("---\ndescription: a\n  permission:\n    edit: deny\n---", 3),
        ("---\ndescription: a\npermission\n  edit: deny\n---", 4),
        ("---\npermission: deny\nBody", 1),
        ("# Title\n---\ntools: Read\n---", 3),
    ] {
        let error = load(text).expect_err(text).to_string();
        assert!(error.contains(&format!("general.md:{line}: ")), "{text}\n{error}");
    }
    Ok(())
}

#[test]
fn another_mistake_costs_only_its_key() -> Result<()> {
    let (agent, warnings) = with_front("model: sonnet\ncolor: teal\nauthor: me\nsteps: 3\nreasoningEffort: high")?;
    let agent = agent.unwrap();
    assert_eq!((agent.model, agent.color, agent.max_steps), (None, None, Some(3)));
    assert_eq!(agent.tuning.options.keys().collect::<Vec<_>>(), ["reasoningEffort"]);
    assert_eq!(warnings.lines().count(), 3, "{warnings}");
    Ok(())
}
