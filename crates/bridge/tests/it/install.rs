//! `install` and `uninstall`, on real files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sprag_bridge::install::{InstallError, Options, install, uninstall};
use sprag_config::{Environment, read_json};
use tempfile::TempDir;

const FILE: &str = "repo/opencode.json";
const MODELS: &str = r#"{"model": "local/big", "provider": {"local": {
    "options": {"baseURL": "http://127.0.0.1:1/v1"},
    "models": {"big": {"limit": {"context": 200000, "output": 8000}}, "small": {"limit": {"context": 8000}}}}}}"#;

struct World {
    root: TempDir,
    env: Environment,
}

impl World {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        fs::create_dir_all(root.path().join("repo/.git")).unwrap();
        let env = [("HOME", root.path().join("my hôme").to_str().unwrap())].into_iter().collect();
        let world = Self { root, env };
        world.write("my hôme/.config/sprag/sprag.json", MODELS);
        world
    }

    fn with(text: &str) -> Self {
        let world = Self::new();
        world.write(FILE, text);
        world
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn edit(&self, old: &str, new: &str) {
        assert!(self.read(FILE).contains(old));
        self.write(FILE, &self.read(FILE).replacen(old, new, 1));
    }

    fn entry(&self, name: &str) -> Value {
        read_json(&self.path(name)).unwrap()["provider"]["sprag"].clone()
    }

    fn provider_file(&self, name: &str) -> PathBuf {
        url::Url::parse(self.entry(name)["npm"].as_str().unwrap()).unwrap().to_file_path().unwrap()
    }

    fn try_install(&self, global: bool, model: Option<&str>) -> Result<String, InstallError> {
        let (model, program) = (model.map(|model| model.parse().unwrap()), Path::new("/opt/\"my\" bin/sprag"));
        install(Options { directory: &self.path("repo"), global, model, program }, &self.env)
    }

    fn install(&self, model: Option<&str>) -> String {
        self.try_install(false, model).unwrap()
    }

    fn uninstall(&self) -> String {
        uninstall(&self.path("repo"), false, &self.env).unwrap()
    }
}

#[test]
fn a_new_file_and_the_provider_come_and_go() {
    let world = World::new();
    assert!(world.install(Some("local/big")).ends_with("opencode --model sprag/default"));
    assert_eq!(world.entry(FILE)["options"], json!({"command": "/opt/\"my\" bin/sprag", "model": "local/big"}));
    let provider = world.provider_file(FILE);
    assert!(fs::read_to_string(&provider).unwrap().contains("function createSprag"));

    world.install(Some("local/small"));
    world.uninstall();
    assert!(!world.path(FILE).exists() && !provider.exists());
    assert!(world.uninstall().contains("nothing was changed"));
}

#[test]
fn any_ordinary_file_keeps_its_style_and_gets_its_bytes_back() {
    for original in [
        "",
        "// only a comment",
        "{}",
        r#"{"theme":"dark","provider":{}}"#,
        "\u{feff}{\r\n\t// mine\r\n\t\"theme\": \"dark\", /* too */\r\n}\r\n",
        "{\n    \"provider\": {\n        \"other\": {} // mine\n    }\n}",
        r#"{"provider": {"first": {}}, "provider": {"last": {}}}"#,
        r#"{"provider": {"sprag": {"npm": "sprag-provider"}}}"#,
    ] {
        let world = World::with(original);
        world.install(None);
        let installed = world.read(FILE);
        assert!(world.provider_file(FILE).exists(), "{installed}");
        let mut rest = installed.chars();
        let kept = original.replace("sprag-provider", "").chars().all(|wanted| rest.any(|found| found == wanted));
        assert!(kept, "{installed}");
        assert_eq!(installed.replace("\r\n", "").contains('\n'), !original.contains('\r'), "{installed:?}");

        world.install(None);
        assert_eq!(world.read(FILE), installed);
        world.uninstall();
        assert_eq!(world.read(FILE), original);
    }
}

#[test]
fn later_edits_survive_another_install_and_the_uninstall() {
    let world = World::with("{\n  \"theme\": \"dark\",\n  \"enabled_providers\": [\"local\"]\n}\n");
    world.install(Some("local/small"));
    world.edit("\"dark\",", "\"light\", // mine");
    world.edit("\"command\"", "\"maxSteps\": 9, \"command\"");
    world.install(None);
    assert_eq!(world.entry(FILE)["options"]["maxSteps"], 9);
    assert_eq!(world.entry(FILE)["options"]["model"], "local/small");
    assert_eq!(read_json(&world.path(FILE)).unwrap()["enabled_providers"], json!(["local", "sprag"]));
    world.uninstall();
    assert_eq!(world.read(FILE), "{\n  \"theme\": \"light\", // mine\n  \"enabled_providers\": [\"local\"]\n}\n");
}

#[test]
fn a_created_file_stays_only_if_the_user_has_added_to_it() {
    for (old, new, stays) in [
        ("\"command\"", "\"maxSteps\": 9, \"command\"", false),
        ("{", "{ // mine", true),
        ("{", "{ \"theme\": \"dark\",", true),
    ] {
        let world = World::new();
        world.install(None);
        world.edit(old, new);
        world.uninstall();
        assert_eq!(world.path(FILE).exists(), stays, "{new}");
    }
}

#[test]
fn the_entry_is_removed_even_after_sprags_data_is_lost() {
    let world = World::with("{\n  \"model\": \"sprag/default\"\n}\n");
    world.install(Some("local/big"));
    fs::remove_dir_all(world.path("my hôme/.local")).unwrap();
    assert!(world.uninstall().contains("still names a model"));
    assert_eq!(world.read(FILE), "{\n  \"model\": \"sprag/default\"\n}\n");
}

#[test]
fn a_link_and_a_mode_are_kept() {
    let world = World::new();
    world.write("dotfiles/settings", "{}");
    fs::set_permissions(world.path("dotfiles/settings"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("../dotfiles/settings", world.path(FILE)).unwrap();
    world.install(None);
    assert!(world.entry("dotfiles/settings").is_object());
    world.uninstall();
    assert!(world.path(FILE).is_symlink());
    assert_eq!(world.path(FILE).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(world.path("dotfiles")).unwrap().count(), 1);
}

#[test]
fn the_strongest_file_is_chosen_and_found_again() {
    let world = World::with("{}");
    world.write("repo/opencode.jsonc", "{}");
    world.install(None);
    assert!(world.entry("repo/opencode.jsonc").is_object() && world.entry(FILE).is_null());
    world.write("repo/.opencode/opencode.json", "{}");
    world.uninstall();
    assert_eq!(world.read("repo/opencode.jsonc"), "{}");
}

#[test]
fn a_global_install_stands_apart_from_a_projects() {
    let global = "my hôme/.config/opencode/opencode.json";
    let world = World::with(r#"{"provider": {"local": {"models": {"big": {"limit": {"context": 99}}}}}}"#);
    world.write("repo/sprag.json", r#"{"model": "local/small"}"#);
    world.try_install(true, None).unwrap();
    assert_eq!(world.entry(global)["models"]["default"]["limit"]["context"], 200_000);
    world.install(None);
    world.uninstall();
    assert!(world.provider_file(global).exists());
    uninstall(&world.path("repo"), true, &world.env).unwrap();
    assert!(!world.path(global).exists());
}

#[test]
fn the_limit_is_that_of_the_real_model() {
    let world = World::new();
    for (model, limit, note) in [
        (None, json!({"context": 200_000, "output": 8000}), ""),
        (Some("local/small"), json!({"context": 8000, "output": 2000}), ""),
        (Some("local/other"), Value::Null, "context size of local/other"),
        (Some("nowhere/model"), Value::Null, "no provider \"nowhere\""),
    ] {
        let report = world.install(model);
        assert!(report.contains(note), "{report}");
        assert_eq!(world.entry(FILE)["models"]["default"]["limit"], limit);
    }
}

#[test]
fn settings_that_would_hide_the_provider_are_pointed_out() {
    for (key, id) in [("enabled_providers", "local"), ("disabled_providers", "sprag")] {
        let world = World::new();
        world.write("my hôme/.config/opencode/opencode.json", &json!({key: [id]}).to_string());
        assert!(world.install(None).contains(key));
    }
}

#[test]
fn a_refusal_names_the_cause_and_writes_nothing() {
    for (text, model, cause) in [
        ("{}", Some("sprag/default"), "the bridge itself"),
        ("{\n\"a\": 1 \"b\": 2}", None, "opencode.json:2:"),
        ("[]", None, "opencode.json"),
        (r#"{"provider": []}"#, None, "provider"),
        (r#"{"provider": {"sprag": {"options": 1}}}"#, None, "provider.sprag.options"),
    ] {
        let world = World::with(text);
        let error = world.try_install(false, model).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(world.read(FILE), text);
        assert!(!world.path("my hôme/.local").exists());
    }
}
