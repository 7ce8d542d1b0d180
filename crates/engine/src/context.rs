//! The system prompt and the tools. They are made once and stored, so the date in them never breaks a cache.

use std::path::Path;

use sprag_config::Environment;
use sprag_core::Context;

use crate::Error;

pub(crate) fn build(directory: &Path, env: &Environment) -> Result<Context, Error> {
    let mut system = include_str!("system_prompt.md").to_owned();
    for file in sprag_config::instructions(directory, env)? {
        system += &format!("\nFollow these instructions from {}:\n\n{}\n", file.path.display(), file.text.trim());
    }
    // What differs between sessions comes last, so that they can share the cache of the rest.
    system += &format!(
        "\nWorkspace: {}\nSystem: {}\nThe session began on {}.",
        directory.display(),
        std::env::consts::OS,
        jiff::Timestamp::now().strftime("%Y-%m-%d"),
    );
    Ok(Context { system, tools: sprag_tools::specs() })
}
