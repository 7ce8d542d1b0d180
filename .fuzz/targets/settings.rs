//! JSONC and front matter: plain JSON is never refused, and a file with a BOM and CRLF reads like a clean one.

#![no_main]

use std::fs;

use serde_json::Value;
use sprag_config::{Environment, Settings, read_json};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("sprag/agents");
    fs::create_dir_all(&folder).unwrap();
    let env = Environment::from_iter([("XDG_CONFIG_HOME", scratch.path().to_str().unwrap())]);
    let read = |text: &str| {
        fs::write(folder.join("a.md"), text).unwrap();
        let agent = Settings::load(scratch.path(), &env).ok().map(|settings| settings.library.agent("a").cloned());
        (read_json(&folder.join("a.md")).ok(), agent)
    };

    let (json, agent) = read(text);
    if serde_json::from_str::<Value>(text).is_ok() {
        assert!(json.is_some(), "plain JSON is refused");
    }
    if !text.contains(['\r', '\u{feff}']) {
        assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), (json, agent));
    }
});
