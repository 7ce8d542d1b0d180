//! The data folder and its database.

use std::io::{self, Write};
use std::path::Path;

use sprag_engine::{Engine, Environment, Error, Query};

use super::finding::Finding;

/// Less is a warning.
const AMPLE_FREE_BYTES: u64 = 500_000_000;

pub(super) async fn open(env: &Environment) -> (Option<Engine>, Vec<Finding>) {
    let (engine, database) = match read_database(env).await {
        Ok(engine) => (Some(engine), Finding::ok("the database opens, and lists its sessions")),
        Err(error) => (None, Finding::broken(error)),
    };
    // If it is missing, the database's error has said why.
    let folder = env.data_dir().ok().filter(|folder| folder.is_dir());
    (engine, folder.as_deref().map(disk_space).into_iter().chain([database]).collect())
}

async fn read_database(env: &Environment) -> Result<Engine, Error> {
    let engine = Engine::open(env.clone())?;
    match engine.sessions(Query::default()).await {
        Ok(_) => Ok(engine),
        Err(error) => {
            engine.shutdown().await;
            Err(error)
        }
    }
}

fn disk_space(folder: &Path) -> Finding {
    let name = folder.display();
    match free_bytes(folder) {
        Ok(free) if free < AMPLE_FREE_BYTES => Finding::warning(format!("{name} has {} MB free", free / 1_000_000))
            .remedy("Run `sprag gc`, or free some space on its disk."),
        Ok(free) => Finding::ok(format!("{name} is writable, with {:.1} GB free", free as f64 / 1e9)),
        Err(error) => Finding::broken(format!("cannot write to {name}: {error}"))
            .remedy("Check its permissions and the free space, or set XDG_DATA_HOME to another folder."),
    }
}

/// Writes a byte first: permissions, quotas and read-only mounts do not show in the figure.
fn free_bytes(folder: &Path) -> io::Result<u64> {
    tempfile::tempfile_in(folder)?.write_all(b"\n")?;
    let disk = rustix::fs::statvfs(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}
