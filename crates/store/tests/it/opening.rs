//! Opening new, damaged and foreign data folders.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use sprag_store::{Query, Store, StoreError};
use tempfile::TempDir;

use crate::fixtures::*;

#[tokio::test]
async fn everything_is_private_to_the_user() -> Result<()> {
    let folder = TempDir::new()?;
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755))?;
    let store = Store::open(folder.path())?;
    store.append(events("a", 1..=1)).await?;
    store.try_own(&id("a"))?;
    for name in ["", "sprag.db", "sprag.db-wal", "sprag.db-shm", "artifacts", "locks", "locks/a"] {
        assert_eq!(fs::metadata(folder.path().join(name))?.permissions().mode() & 0o077, 0, "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn a_damaged_or_newer_database_is_named_and_kept() -> Result<()> {
    const USER_VERSION: std::ops::Range<usize> = 60..64;
    for (overwritten, way_out) in [(0..100, "--salvage"), (8192..12288, "--salvage"), (USER_VERSION, "Upgrade Sprag")] {
        let (folder, store) = new_store()?;
        store.append(events("a", 1..=50)).await?;
        drop(store);
        let path = folder.path().join("sprag.db");
        let mut bytes = fs::read(&path)?;
        bytes[overwritten].fill(0x55);
        fs::write(&path, &bytes)?;

        let error = Store::open(folder.path()).unwrap_err().to_string();
        assert!(error.contains(path.to_str().unwrap()) && error.contains(way_out), "{error}");
        assert!(fs::read(&path)? == bytes);

        fs::rename(&path, folder.path().join("aside"))?;
        assert_eq!(Store::open(folder.path())?.sessions(Query::default()).await?.sessions, []);
    }
    Ok(())
}

#[tokio::test]
async fn a_wal_that_outlived_its_database_is_not_replayed_over_a_new_one() -> Result<()> {
    let (old, store) = new_store()?;
    store.append(events("a", 1..=1)).await?;
    let new = TempDir::new()?;
    fs::copy(old.path().join("sprag.db-wal"), new.path().join("sprag.db-wal"))?;
    assert_eq!(Store::open(new.path())?.summary(&id("a")).await?, None);
    Ok(())
}

#[tokio::test]
async fn a_running_process_stops_writing_once_a_newer_one_has_migrated() -> Result<()> {
    let (folder, store) = new_store()?;
    store.append(events("a", 1..=1)).await?;
    sql(&folder)?.pragma_update(None, "user_version", 1000)?;
    assert!(matches!(store.append(events("a", 2..=2)).await, Err(StoreError::Newer { .. })));
    Ok(())
}

#[test]
fn a_file_in_the_place_of_the_folder_is_named() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let error = Store::open(file.path()).unwrap_err().to_string();
    assert!(error.contains(file.path().to_str().unwrap()) && error.contains("XDG_DATA_HOME"), "{error}");
    Ok(())
}
