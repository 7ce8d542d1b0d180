//! What `sprag bridge install` leaves in OpenCode's settings.

use anyhow::Result;

use crate::machine::Machine;

#[test]
fn the_bridge_and_its_models_are_passed_over() -> Result<()> {
    let machine = Machine::new()?;
    machine.write("home/.config/opencode/opencode.json", r#"{"model": "a/b"}"#)?;
    let installed = r#"{
        "model": "sprag/default", "small_model": "sprag/default", "agent": {"mine": {"model": "sprag/default"}},
        "provider": {"sprag": {"npm": "file:///x", "options": {"timeout": [], "apiKey": "{file:none}"}, "models": 1}}
    }"#;
    machine.write("repo/opencode.json", installed)?;
    let settings = machine.load()?;
    assert_eq!((settings.model, settings.small_model), ("a/b".parse().ok(), None));
    assert_eq!(settings.public["model"], "a/b");
    assert_eq!((settings.providers.len(), settings.warnings), (0, vec![]));
    assert_eq!(machine.library()?.agent("mine").map(|agent| &agent.model), Some(&None));
    Ok(())
}
