//! Hands the text to the user's own editor.

use std::io;

use sprag_core::Problem;
use sprag_engine::{Environment, Error};
use tokio::process::Command;

pub(super) async fn edit(env: &Environment, text: String) -> Result<String, Error> {
    let editor = env.get("VISUAL").or(env.get("EDITOR")).unwrap_or("vi");
    let edit = async || {
        let file = tempfile::Builder::new().prefix("sprag-").suffix(".md").tempfile()?;
        std::fs::write(&file, text)?;
        // Run through the shell, as git does, so that the variable may hold arguments.
        let mut shell = Command::new("sh");
        sprag_process::descriptors::restore_limit(shell.as_std_mut());
        let status = shell.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file.path()).status().await?;
        if status.success() { std::fs::read_to_string(&file) } else { Err(io::Error::other(status.to_string())) }
    };
    match edit().await {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim_end().into()),
        Err(error) => Err(Error::Setup(Problem::caused_by(
            format!("`{editor}` failed ({error}), so the text is unchanged; set EDITOR to your editor"),
            error,
        ))),
    }
}
