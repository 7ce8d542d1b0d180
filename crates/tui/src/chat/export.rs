//! `/export`: writes the session to a new file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sprag_core::Problem;
use sprag_engine::{Engine, Error, SessionHandle};
use sprag_transfer::Export;

/// As JSON if the name ends so, and otherwise as Markdown. No file is replaced.
pub(super) async fn export(engine: &Engine, session: SessionHandle, path: &Path) -> Result<(), Error> {
    let unreadable = |error| Error::Invalid(Problem::of(error));
    let export = Export::read(engine, session).await.map_err(unreadable)?;
    let text = if path.extension().is_some_and(|it| it == "json") {
        format!("{:#}\n", export.to_json().await.map_err(unreadable)?)
    } else {
        export.to_markdown() + "\n"
    };
    let target = path.to_owned();
    let write = move || -> io::Result<()> {
        let folder = target.parent().unwrap_or(&target);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        Ok(file.persist_noclobber(target).map(drop)?)
    };
    tokio::task::spawn_blocking(write).await?.map_err(|error| {
        let message = format!("cannot write {} ({}); name another file after /export", path.display(), error.kind());
        Error::Invalid(Problem::caused_by(message, error))
    })
}

/// The file that `name` means, as a shell in `folder` would take it.
pub(super) fn path_of(name: &str, folder: &str, home: Option<&Path>) -> PathBuf {
    let name = ['"', '\''].iter().find_map(|quote| name.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(name);
    match name.strip_prefix("~/").zip(home) {
        Some((rest, home)) => home.join(rest),
        None => Path::new(folder).join(name),
    }
}
