//! Which sources are read, and which wins.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use sprag_config::Environment;

use crate::machine::Machine;

#[test]
fn every_source_is_read_in_its_order() -> Result<()> {
    let weakest_first = [
        "home/.config/opencode/config.json",
        "home/.config/opencode/opencode.json",
        "home/.config/opencode/opencode.jsonc",
        "theirs.json",
        "repo/opencode.json",
        "repo/opencode.jsonc",
        "repo/sub/opencode.json",
        "repo/sub/.opencode/opencode.json",
        "repo/.opencode/opencode.jsonc",
        "home/.opencode/opencode.json",
        "extra/opencode.json",
        "OPENCODE_CONFIG_CONTENT",
        "OPENCODE_PERMISSION",
        "home/.config/sprag/sprag.json",
        "ours.json",
        "repo/sprag.json",
        "repo/sprag.jsonc",
        "repo/sub/sprag.json",
        "SPRAG_CONFIG_CONTENT",
    ];
    let mut machine = Machine::new()?;
    machine.set_path("OPENCODE_CONFIG", "theirs.json");
    machine.set_path("OPENCODE_CONFIG_DIR", "extra");
    machine.set_path("SPRAG_CONFIG", "ours.json");
    machine.write("sprag.json", "above the worktree, so never read")?;
    for source in weakest_first {
        let settings = json!({ "model": format!("from/{source}"), "permission": { "bash": { source: "ask" } } });
        match source {
            "OPENCODE_PERMISSION" => machine.set(source, &settings["permission"].to_string()),
            _ if source.ends_with("CONTENT") => machine.set(source, &settings.to_string()),
            _ => machine.write(source, settings.to_string())?,
        }
    }
    assert_eq!(machine.rules()?, weakest_first.map(|source| format!("Ask bash {source}")));
    assert_eq!(machine.load()?.model.unwrap().name, "SPRAG_CONFIG_CONTENT");

    machine.set("OPENCODE_DISABLE_PROJECT_CONFIG", "true");
    assert_eq!(machine.rules()?.len(), weakest_first.len() - 5);
    Ok(())
}

#[test]
fn outside_git_the_search_stops_below_a_shared_folder() -> Result<()> {
    let machine = Machine::with_sprag_json(r#"{ "permission": "deny" }"#)?;
    fs::remove_file(machine.path("repo/.git"))?;
    machine.write("sprag.json", r#"{ "permission": "allow" }"#)?;
    fs::set_permissions(machine.path(""), fs::Permissions::from_mode(0o1777))?;
    assert_eq!(machine.rules()?, ["Deny * *"]);
    Ok(())
}

#[test]
fn a_missing_named_file_is_an_error_for_sprag_and_a_warning_for_opencode() -> Result<()> {
    let mut machine = Machine::new()?;
    machine.set("OPENCODE_CONFIG", "~/gone.json");
    assert!(machine.shorten(&machine.load()?.warnings[0]).contains("cannot read home/gone.json"));
    machine.set("SPRAG_CONFIG", "/dev/null");
    machine.load()?;
    machine.set_path("SPRAG_CONFIG", "gone.json");
    assert!(machine.error().starts_with("SPRAG_CONFIG: cannot read gone.json"), "{}", machine.error());
    Ok(())
}

#[test]
fn folders_follow_the_xdg_variables() {
    for (home, xdg, data, config) in [
        ("/h", "", Some("/h/.local/share/sprag"), Some("/h/.config/sprag")),
        ("/h", "relative", Some("/h/.local/share/sprag"), Some("/h/.config/sprag")),
        ("", "/x", Some("/x/sprag"), Some("/x/sprag")),
        ("", "", None, None),
    ] {
        let env = Environment::from_iter([("HOME", home), ("XDG_DATA_HOME", xdg), ("XDG_CONFIG_HOME", xdg)]);
        assert_eq!((env.data_dir().ok(), env.config_dir()), (data.map(PathBuf::from), config.map(PathBuf::from)));
    }
}
