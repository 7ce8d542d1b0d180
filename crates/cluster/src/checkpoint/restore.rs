//! Puts a checkpoint's files on this machine.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use sprag_core::{ArtifactId, ContentId, SessionId};

use super::{ARTIFACTS, BATCH_BYTES, CHECKOUT, COPIES, Name, State};
use crate::Error;
use crate::postgres::Postgres;

/// A folder comes before what is in it.
const FILES: &str = "
    SELECT name, mode, files.hash, coalesce(length(content), 0) FROM sprag.files LEFT JOIN sprag.blobs USING (task, hash)
    WHERE task = $1 AND ($2 IS NULL OR $2 = (SELECT checkout_key FROM sprag.tasks WHERE session = $1)) ORDER BY name";

struct Stored {
    name: Name,
    state: State,
    bytes: usize,
}

/// For a checkout that has just been reset for `key`. Returns the changed files that the checkpoint lacks.
pub(crate) async fn restore_checkout(
    postgres: &Postgres,
    task: &SessionId,
    top: &Path,
    key: &str,
) -> Result<Vec<String>, Error> {
    let mut files = stored(postgres, task, Some(key)).await?;
    // The agent is better off with a fresh repository than with one that lacks an object. Its files are all there.
    let is_gap = |it: &Stored| it.name.is_in_git_folder() && it.state.mode < 0 && !it.name.path().ends_with("index");
    if files.iter().any(is_gap) {
        files.retain(|file| !file.name.is_in_git_folder());
    }
    write_all(postgres, task, &files, CHECKOUT, top).await?;
    let left_out = files.iter().filter(|file| file.state.mode == State::LEFT_OUT);
    Ok(left_out.filter_map(|file| Some(file.name.within(CHECKOUT)?.display().to_string())).collect())
}

/// The artifacts, and the copies for undo.
pub(crate) async fn restore_records(postgres: &Postgres, task: &SessionId, folder: &Path) -> Result<(), Error> {
    let files = stored(postgres, task, None).await?;
    for area in [ARTIFACTS, COPIES] {
        write_all(postgres, task, &files, area, &folder.join(area)).await?;
    }
    Ok(())
}

/// `None` if it was too large to be kept.
pub(crate) async fn artifact(
    postgres: &Postgres,
    session: &SessionId,
    id: &ArtifactId,
) -> Result<Option<Vec<u8>>, Error> {
    let sql = "SELECT content FROM sprag.sessions JOIN sprag.files USING (task) JOIN sprag.blobs USING (task, hash)
               WHERE id = $1 AND sha256(name) = sha256($2)";
    let name = Name::new(ARTIFACTS, &Path::new(session.as_str()).join(id.as_str()));
    postgres.value(sql, &[&session.as_str(), &name.as_bytes()]).await
}

async fn stored(postgres: &Postgres, task: &SessionId, key: Option<&str>) -> Result<Vec<Stored>, Error> {
    let mut files = Vec::new();
    for row in postgres.query(FILES, &[&task.as_str(), &key]).await? {
        let state = State { mode: row.get(1)?, hash: row.get::<Option<_>>(2)?.map(ContentId) };
        files.push(Stored { name: Name(row.get(0)?), state, bytes: row.get::<i32>(3)? as usize });
    }
    Ok(files)
}

async fn write_all(
    postgres: &Postgres,
    task: &SessionId,
    files: &[Stored],
    area: &str,
    top: &Path,
) -> Result<(), Error> {
    let wanted = files.iter().filter(|file| file.state.mode >= 0);
    let mut pending =
        Vec::from_iter(wanted.filter_map(|file| Some((file.name.within(area)?, file)))).into_iter().peekable();
    while pending.peek().is_some() {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some((path, file)) = pending.next_if(|_| bytes < BATCH_BYTES) {
            bytes += file.bytes;
            batch.push((path.to_owned(), file.state.clone()));
        }
        let hashes = Vec::from_iter(batch.iter().filter_map(|(_, state)| Some(&*state.hash.as_ref()?.0)));
        let sql = "SELECT content FROM sprag.blobs WHERE task = $1 AND hash = ANY($2)";
        let rows = postgres.query(sql, &[&task.as_str(), &hashes]).await?;
        let top = top.to_owned();
        let write = move || {
            let contents = rows.iter().map(|row| row.get(0).map(|it: Vec<u8>| (ContentId::of(&it), it)));
            let contents = contents.collect::<Result<HashMap<_, _>, _>>()?;
            batch.iter().try_for_each(|(path, state)| {
                let content = state.hash.as_ref().map(|hash| contents.get(hash).ok_or(Error::Damaged("a checkpoint")));
                write(&top, path, state.mode, content.transpose()?.map_or(&[], |it| it))
                    .map_err(Error::file(top.join(path)))
            })
        };
        tokio::task::spawn_blocking(write).await??;
    }
    Ok(())
}

/// Nothing is written through a link. Where one has replaced a folder, what was in that folder is gone.
fn write(top: &Path, path: &Path, mode: i32, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(top)?;
    let mut place = PathBuf::from(top);
    for folder in path.parent().into_iter().flatten() {
        place.push(folder);
        match place.symlink_metadata() {
            Ok(found) if found.is_dir() => {}
            Err(_) if mode != State::ABSENT => fs::create_dir(&place)?,
            _ => return Ok(()),
        }
    }
    let (file, kind) = (top.join(path), mode & State::TYPE);
    let is_folder = file.symlink_metadata().is_ok_and(|it| it.is_dir());
    if !(is_folder && kind == State::FOLDER) {
        sprag_git::remove_all(&file).map_err(io::Error::other)?;
    }
    let permissions = match kind {
        State::ABSENT => return Ok(()),
        State::LINK => return symlink(OsStr::from_bytes(content), file),
        // Its files are still to be written.
        State::FOLDER => fs::create_dir_all(&file).map(|()| mode | 0o700)?,
        _ => fs::write(&file, content).map(|()| mode)?,
    };
    fs::set_permissions(file, Permissions::from_mode(permissions as u32 & 0o777))
}
