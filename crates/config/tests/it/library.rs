//! Where agents, commands and skills are found, and which definition wins.

use std::os::unix::fs::symlink;

use anyhow::Result;
use sprag_config::{CommandSource, Role};

use crate::machine::Machine;

#[test]
fn each_place_outranks_those_before_it() -> Result<()> {
    let machine = Machine::new()?;
    for place in [
        "home/.config/opencode/opencode.json",
        "repo/opencode.json",
        "home/.config/opencode/agent/a.md",
        "repo/sub/.opencode/agents/a.md",
        "repo/.opencode/opencode.json",
        "repo/.opencode/agents/a.md",
        "home/.config/sprag/agents/a.md",
        "repo/sprag.json",
        "repo/.sprag/agents/a.md",
        "repo/sub/.sprag/agent/a.md",
    ] {
        let json = format!(r#"{{ "agent": {{ "a": {{ "prompt": "{place}" }} }} }}"#);
        machine.write(place, if place.ends_with(".md") { place } else { &json })?;
        assert_eq!(machine.library()?.agent("a").unwrap().prompt.as_deref(), Some(place));
    }
    Ok(())
}

#[test]
fn names_nest_and_links_are_followed_without_looping() -> Result<()> {
    let machine = Machine::new()?;
    machine.write("repo/.opencode/commands/git/push.md", "Push")?;
    machine.write("home/shared/fix.md", "Fix")?;
    symlink(machine.path("home/shared"), machine.path("repo/.opencode/commands/team"))?;
    symlink(machine.path("repo/.opencode/commands"), machine.path("home/shared/back"))?;
    let library = machine.library()?;
    assert_eq!(
        library.commands.iter().map(|it| &it.name).collect::<Vec<_>>(),
        ["git/push", "init", "review", "team/fix"]
    );
    assert_eq!(library.warnings, [""; 0]);
    Ok(())
}

#[test]
fn skills_come_from_other_programs_folders_and_are_commands_too() -> Result<()> {
    let machine = Machine::with_sprag_json(r#"{ "skills": { "paths": ["~/more"] } }"#)?;
    machine.write("home/.claude/skills/x/SKILL.md", "---\nname: a\ndescription: Use: often\n---\nDo a")?;
    machine.write("repo/.agents/skills/b/SKILL.md", "Do b")?;
    machine.write("home/more/init/SKILL.md", "Do c")?;
    let library = machine.library()?;
    let skills: Vec<_> = library.skills.iter().map(|it| [&it.name, &it.description, &it.content]).collect();
    assert_eq!(skills, [["a", "Use: often", "Do a"], ["b", "Do b", "Do b"], ["init", "", "Do c"]]);
    assert_eq!(
        ["a", "init"].map(|name| library.command(name).unwrap().source),
        [CommandSource::Skill, CommandSource::Command]
    );
    Ok(())
}

#[test]
fn the_default_agent_is_never_replaced_by_a_freer_one() -> Result<()> {
    for (settings, default, warnings) in [
        ("{}", "build", 0),
        (r#"{ "default_agent": "z", "agent": { "z": {} } }"#, "z", 0),
        (r#"{ "agent": { "build": { "disable": true }, "mine": {} } }"#, "mine", 0),
        (r#"{ "default_agent": "explore" }"#, "plan", 1),
        (r#"{ "agent": { "build": { "disable": true }, "plan": { "disable": true } } }"#, "plan", 1),
    ] {
        let library = Machine::with_sprag_json(settings)?.library()?;
        assert_eq!((&*library.default_agent().name, library.warnings.len()), (default, warnings), "{settings}");
    }
    Ok(())
}

#[test]
fn the_examples_in_the_manual_load_without_a_warning() -> Result<()> {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/agents.md"))?;
    let examples = manual.split("```").filter_map(|block| block.strip_prefix("markdown"));
    let machine = Machine::new()?;
    for (path, example) in ["agents/a.md", "commands/c.md", "skills/s/SKILL.md"].iter().zip(examples) {
        machine.write(&format!("repo/.sprag/{path}"), example)?;
    }
    let library = machine.library()?;
    assert_eq!(library.warnings, [""; 0]);
    let agent = library.agent("a").unwrap();
    assert_eq!((agent.role, agent.tuning.temperature, agent.rules.len()), (Role::Subagent, Some(0.1), 3));
    assert_eq!(library.command("c").unwrap().hints(), ["$1", "$2"]);
    assert!(library.skill("release").is_some());
    Ok(())
}
