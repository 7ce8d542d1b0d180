//! Giving space back, and salvaging.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use sprag_core::Record;
use sprag_store::{Append, Maintenance, Query, Rebuilt, Store, StoreError, salvage};
use tempfile::TempDir;

use crate::fixtures::*;

const PAGE: usize = 4096;
const SESSIONS: usize = 12;

async fn fill(folder: &TempDir) -> Result<()> {
    let store = Store::open(folder.path())?;
    for n in 0..SESSIONS {
        store.append(events_saying(&format!("s{n}"), 1..=20, &"x".repeat(900))).await?;
    }
    Ok(())
}

fn size(folder: &TempDir, name: &str) -> u64 {
    fs::metadata(folder.path().join(name)).map_or(0, |file| file.len())
}

fn rebuild(records: Vec<Arc<Record>>, last_seq: Option<u64>) -> Option<Rebuilt> {
    let last = records.last()?.clone();
    let append = Append { records, ..events(last.session_id.as_str(), 1..=last.seq) };
    Some(Rebuilt { append, is_whole: last_seq == Some(last.seq) })
}

#[tokio::test]
async fn a_collection_after_a_deletion_shrinks_the_file_and_empties_the_wal_of_an_open_store() -> Result<()> {
    let (folder, store) = new_store()?;
    store.append(events_saying("large", 1..=100, &"x".repeat(50_000))).await?;
    store.append(events("small", 1..=3)).await?;
    assert!(size(&folder, "sprag.db") + size(&folder, "sprag.db-wal") > 5_000_000);
    store.delete(&id("large")).await?;
    Maintenance::open(folder.path())?.shrink(false)?;
    assert!(size(&folder, "sprag.db") < 100_000);
    assert_eq!(size(&folder, "sprag.db-wal"), 0);
    assert_eq!(whole_log(&store, &id("small")).await?.len(), 3);
    Ok(())
}

/// With `secure_delete` alone, some of these sessions leave a row behind.
#[tokio::test]
async fn nothing_of_a_deleted_session_stays_in_the_pages_that_it_shared() -> Result<()> {
    let (folder, store) = new_store()?;
    let word = |n: u64| format!("<{n}>");
    for seq in 1..=30 {
        for n in 0..30 {
            let length = 10 + (seq * 7919 + n * 104_729) % 300;
            store.append(events_saying(&format!("s{n}"), seq..=seq, &word(n).repeat(length as usize))).await?;
        }
    }
    for n in (0..30).map(|n| n * 7 % 30) {
        store.delete(&id(&format!("s{n}"))).await?;
        Maintenance::open(folder.path())?.shrink(false)?;
        // Closing one of these files here would drop this process's locks on it.
        let mut grep = std::process::Command::new("grep");
        let found = grep.args(["-rlF", &word(n)]).arg(folder.path()).output()?;
        assert_eq!(found.status.code(), Some(1), "session {n}: {found:?}");
    }
    Ok(())
}

#[tokio::test]
async fn erasing_beside_a_busy_writer_leaves_nothing_and_damages_nothing() -> Result<()> {
    let (folder, store) = new_store()?;
    let text = |n: u64, seq: u64| format!("<{n}>").repeat(10 + ((seq * 7919 + n * 104_729) % 900) as usize);
    for seq in 1..=60 {
        for n in 0..20 {
            store.append(events_saying(&format!("s{n}"), seq..=seq, &text(n, seq))).await?;
        }
    }
    let mut seq = 60;
    for n in 1..20 {
        store.delete(&id(&format!("s{n}"))).await?;
        let path = folder.path().to_owned();
        let erasing = std::thread::spawn(move || Maintenance::open(&path)?.shrink(false));
        while !erasing.is_finished() {
            seq += 1;
            store.append(events_saying("s0", seq..=seq, &text(0, seq))).await?;
            assert_eq!(store.read(&id("s0"), seq - 1).await?.len(), 1);
        }
        erasing.join().expect("it does not panic")?;
        let found =
            std::process::Command::new("grep").args(["-rlF", &format!("<{n}><{n}>")]).arg(folder.path()).output()?;
        assert_eq!(found.status.code(), Some(1), "session {n}: {found:?}");
    }
    assert_eq!(whole_log(&store, &id("s0")).await?.len() as u64, seq);
    assert_eq!(sql(&folder)?.query_one("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))?, "ok");
    Ok(())
}

#[tokio::test]
async fn a_large_database_is_rewritten_only_once_it_is_quiet_but_deleted_rows_are_zeroed_at_once() -> Result<()> {
    let (folder, store) = new_store()?;
    store.append(events_saying("large", 1..=20, &"x".repeat(1 << 20))).await?;
    store.append(events_saying("gone", 1..=1, "zebra")).await?;
    store.delete(&id("gone")).await?;
    let db = sql(&folder)?;
    let rewrites = || db.query_one("PRAGMA schema_version", [], |row| row.get::<_, u64>(0));
    let before = rewrites()?;
    for (age_seconds, expected) in [(0, before), (600, before + 1)] {
        let age = "UPDATE sessions SET summary = json_set(summary, '$.updated_at', (unixepoch() - ?1) * 1000)
                   WHERE summary ->> 'updated_at' IS NOT NULL";
        assert_eq!(db.execute(age, [age_seconds])?, 1);
        Maintenance::open(folder.path())?.shrink(false)?;
        assert_eq!(rewrites()?, expected);
        let found = std::process::Command::new("grep").args(["-rlF", "zebra"]).arg(folder.path()).output()?;
        assert_eq!(found.status.code(), Some(1), "{found:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_deletion_that_was_cut_short_gives_no_events_to_a_new_session_and_is_finished_later() -> Result<()> {
    let (folder, store) = new_store()?;
    store.append(events_saying("long", 1..=2000, "zebra")).await?;
    let mut maintenance = Maintenance::open(folder.path())?;
    assert!(maintenance.delete(&maintenance.sessions()?)?);
    let count =
        || Ok::<u64, anyhow::Error>(sql(&folder)?.query_one("SELECT count(*) FROM events", [], |row| row.get(0))?);
    assert!(count()? > 0, "one transaction removed them all");
    store.append(events("new", 1..=3)).await?;
    assert_eq!((whole_log(&store, &id("long")).await?.len(), whole_log(&store, &id("new")).await?.len()), (0, 3));
    maintenance.shrink(false)?;
    assert_eq!(count()?, 3);
    Ok(())
}

#[tokio::test]
async fn maintenance_deletes_nothing_if_one_session_is_owned_or_has_moved_on() -> Result<()> {
    let (folder, store) = new_store()?;
    store.append(events("a", 1..=1)).await?;
    store.append(events("b", 1..=1)).await?;
    let mut maintenance = Maintenance::open(folder.path())?;
    let seen = maintenance.sessions()?;
    let owner = store.try_own(&id("b"))?;
    assert!(!maintenance.delete(&seen)?);
    drop(owner);
    store.append(events("b", 2..=2)).await?;
    assert!(!maintenance.delete(&seen)?);
    assert_eq!(maintenance.sessions()?.len(), 2);
    assert!(maintenance.delete(&maintenance.sessions()?)?);
    assert!(matches!(store.append(events("a", 1..=1)).await, Err(StoreError::NoSession)));
    Ok(())
}

#[tokio::test]
async fn the_loss_of_the_first_page_costs_nothing_before_or_after_a_vacuum() -> Result<()> {
    for is_vacuumed in [false, true] {
        let folder = TempDir::new()?;
        fill(&folder).await?;
        if is_vacuumed {
            sql(&folder)?.execute_batch("VACUUM")?;
        }
        let path = folder.path().join("sprag.db");
        let mut bytes = fs::read(&path)?;
        bytes[..PAGE].fill(0x55);
        fs::write(&path, &bytes)?;
        let salvaged = salvage(folder.path(), rebuild)?;
        assert_eq!(salvaged.whole, SESSIONS, "{salvaged:?}");
        assert!(fs::read(salvaged.damaged_file.expect("it was damaged"))? == bytes);
    }
    Ok(())
}

#[tokio::test]
async fn whichever_page_is_lost_the_salvage_is_sound_and_only_one_page_costs_many_sessions() -> Result<()> {
    let original = TempDir::new()?;
    fill(&original).await?;
    let sound = fs::read(original.path().join("sprag.db"))?;
    let mut costly = Vec::new();
    for page in 0..sound.len() / PAGE {
        let (folder, mut bytes) = (TempDir::new()?, sound.clone());
        bytes[page * PAGE..][..PAGE].fill(0x55);
        fs::write(folder.path().join("sprag.db"), &bytes)?;
        let salvaged = salvage(folder.path(), rebuild)?;
        assert!(fs::read(salvaged.damaged_file.expect("it was damaged"))? == bytes, "page {page}");
        let store = Store::open(folder.path())?;
        let mut complete = 0;
        for session in store.sessions(Query::default()).await?.sessions {
            complete += usize::from(whole_log(&store, &session.id).await?.len() == 20);
        }
        costly.extend((complete < SESSIONS - 2).then_some(page));
    }
    // The root of the events' tree.
    assert_eq!(costly.len(), 1, "{costly:?}");
    Ok(())
}

#[tokio::test]
async fn a_salvage_includes_the_wal_and_the_deletions_and_waits_for_nobody() -> Result<()> {
    let (old, store) = new_store()?;
    store.append(events("gone", 1..=1)).await?;
    store.delete(&id("gone")).await?;
    store.append(events("a", 1..=5)).await?;
    assert!(matches!(salvage(old.path(), rebuild), Err(StoreError::InUse { .. })));

    let folder = TempDir::new()?;
    let mut bytes = fs::read(old.path().join("sprag.db"))?;
    bytes[..100].fill(0x55);
    fs::write(folder.path().join("sprag.db"), bytes)?;
    fs::copy(old.path().join("sprag.db-wal"), folder.path().join("sprag.db-wal"))?;
    assert_eq!(salvage(folder.path(), rebuild)?.whole, 1);
    let store = Store::open(folder.path())?;
    assert_eq!(whole_log(&store, &id("a")).await?.len(), 5);
    assert!(matches!(store.append(events("gone", 1..=1)).await, Err(StoreError::NoSession)));
    Ok(())
}
