//! Claude Code's settings, hooks, servers and rules, and Codex's settings: reading them never panics, and a file with a
//! BOM and CRLF is accepted if the clean one is. The first byte picks the file.

#![no_main]

use std::fs;

use sprag_config::{Environment, Settings, instructions};

const FILES: [&str; 5] =
    [".claude/settings.json", ".claude.json", ".codex/config.toml", "project/.mcp.json", ".claude/rules/a.md"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&pick, Ok(text))) = input.split_first().map(|(pick, text)| (pick, str::from_utf8(text))) else { return };
    let home = tempfile::tempdir().unwrap();
    let (project, file) = (home.path().join("project"), home.path().join(FILES[usize::from(pick) % FILES.len()]));
    fs::create_dir_all(&project).unwrap();
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    let env = Environment::from_iter([("HOME", home.path().to_str().unwrap()), ("SPRAG_TRUST", "1")]);
    let read = |text: &str| {
        fs::write(&file, text).unwrap();
        let settings = Settings::load(&project, &env).ok()?;
        let found = instructions(&project, &settings, &env).ok()?;
        Some((found.len(), settings.mcp.len(), settings.warnings.len()))
    };

    let clean = read(text);
    if !text.contains(['\r', '\u{feff}']) {
        assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), clean);
    }
});
