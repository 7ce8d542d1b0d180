//! Appending, reading and deleting.

use std::fs;

use anyhow::Result;
use sprag_core::ProjectId;
use sprag_store::{Append, Store, StoreError};
use tokio::task::JoinSet;

use crate::fixtures::*;

#[tokio::test]
async fn what_was_written_is_there_after_reopening() -> Result<()> {
    let (folder, store) = new_store()?;
    let append = Append { keys: vec!["per_1".into()], sync: true, ..events_saying("a", 1..=3, "'; --\0\u{1F980}") };
    store.append(append.clone()).await?;
    store.put_project(&ProjectId::of("/repo"), "/repo").await?;
    drop(store);

    let store = Store::open(folder.path())?;
    assert_eq!(store.read(&id("a"), 0).await?, append.records);
    assert_eq!(store.read(&id("a"), 2).await?, append.records[2..]);
    assert_eq!(store.read(&id("a"), u64::MAX).await?, []);
    assert_eq!(store.summary(&id("a")).await?, Some(append.summary));
    assert_eq!(store.session_by_key("per_1").await?, Some(id("a")));
    assert_eq!(store.session_by_key("per_2").await?, None);
    assert_eq!(store.project(&ProjectId::of("/repo")).await?.as_deref(), Some("/repo"));
    assert_eq!(store.project(&ProjectId::of("/other")).await?, None);
    Ok(())
}

#[tokio::test]
async fn an_append_that_is_not_next_changes_nothing() -> Result<()> {
    let (_folder, store) = new_store()?;
    store.append(events("a", 1..=2)).await?;
    for seqs in [1..=1, 2..=3, 4..=4] {
        let refused = store.append(Append { keys: vec!["key".into()], ..events_saying("a", seqs, "other") }).await;
        assert!(matches!(refused, Err(StoreError::Conflict)), "{refused:?}");
    }
    let mut gapped = events("a", 3..=5);
    gapped.records.remove(1);
    assert!(matches!(store.append(gapped).await, Err(StoreError::BadAppend(_))));
    assert!(matches!(store.append(events("b", 2..=2)).await, Err(StoreError::NoSession)));

    assert_eq!(store.summary(&id("a")).await?, Some(events("a", 1..=2).summary));
    assert_eq!(store.session_by_key("key").await?, None);
    Ok(())
}

#[tokio::test]
async fn appends_to_several_sessions_are_made_together_or_not_at_all() -> Result<()> {
    let (_folder, store) = new_store()?;
    store.append_all([events("a", 1..=2), events("b", 1..=1)]).await?;
    let refused = store.append_all([events("c", 1..=1), events("b", 1..=1)]).await;
    assert!(matches!(refused, Err(StoreError::Conflict)), "{refused:?}");
    assert_eq!((store.read(&id("b"), 0).await?.len(), store.summary(&id("c")).await?), (1, None));
    Ok(())
}

#[tokio::test]
async fn a_failed_append_spares_the_rest_of_its_group() -> Result<()> {
    let (folder, store) = new_store()?;
    // The lock makes the appends pile up. SQLite itself fails one of them, after its events have gone in.
    let other = sql(&folder)?;
    other.execute_batch(
        "CREATE TRIGGER fail BEFORE INSERT ON keys BEGIN SELECT raise(ABORT, 'no'); END; BEGIN IMMEDIATE",
    )?;
    let (first, failed, conflict, last, unlocked) = tokio::join!(
        biased;
        store.append(events("a", 1..=1)),
        store.append(Append { keys: vec!["key".into()], ..events("b", 1..=1) }),
        store.append(events("a", 1..=1)),
        store.append(events("a", 2..=2)),
        async { other.execute_batch("COMMIT") },
    );
    unlocked?;
    first.and(last)?;
    assert!(matches!(failed, Err(StoreError::Unusable { .. })), "{failed:?}");
    assert!(matches!(conflict, Err(StoreError::Conflict)), "{conflict:?}");
    assert_eq!(store.read(&id("a"), 0).await?.len(), 2);
    assert_eq!(store.summary(&id("b")).await?, None);
    Ok(())
}

#[tokio::test]
async fn more_writers_than_the_queue_holds_all_get_through() -> Result<()> {
    let (_folder, store) = new_store()?;
    let mut tasks = JoinSet::new();
    for n in 0..1000 {
        let store = store.clone();
        tasks.spawn(async move {
            store.append(Append { sync: true, ..events(&format!("s{n}"), 1..=2) }).await?;
            store.read(&id(&format!("s{n}")), 0).await
        });
    }
    for log in tasks.join_all().await {
        assert_eq!(log?.len(), 2);
    }
    Ok(())
}

#[tokio::test]
async fn a_queued_append_is_committed_though_its_future_and_the_store_are_dropped() -> Result<()> {
    let (folder, store) = new_store()?;
    is_ready(store.append(events("a", 1..=3))).await;
    drop(store);
    assert_eq!(Store::open(folder.path())?.read(&id("a"), 0).await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn pages_are_bounded_in_events_and_in_bytes() -> Result<()> {
    let (_folder, store) = new_store()?;
    for (session, count, bytes, first_page) in
        [("many", 600, 1, 256), ("large", 5, 100_000, 3), ("huge", 2, 1 << 20, 1)]
    {
        let append = events_saying(session, 1..=count, &"x".repeat(bytes));
        store.append(append.clone()).await?;
        assert_eq!(store.read(&id(session), 0).await?.len(), first_page, "{session}");
        assert!(whole_log(&store, &id(session)).await? == append.records, "{session}");
    }
    Ok(())
}

#[tokio::test]
async fn a_stored_event_is_checked_when_read() -> Result<()> {
    for (tampering, message) in [
        ("UPDATE events SET event = '{\"type\":\"secret\"}' WHERE seq = 2", "event 2 of session a cannot be read"),
        ("DELETE FROM events WHERE seq = 2", "event 2 of session a is missing"),
        ("UPDATE events SET version = 1000 WHERE seq = 2", "newer version"),
    ] {
        let (folder, store) = new_store()?;
        store.append(events("a", 1..=3)).await?;
        sql(&folder)?.execute_batch(tampering)?;
        let error = store.read(&id("a"), 0).await.unwrap_err().to_string();
        assert!(error.contains(message) && error.contains("sprag.db") && !error.contains("secret"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_deleted_session_is_gone_for_good_and_its_positions_are_not_reused() -> Result<()> {
    let (folder, store) = new_store()?;
    store.append(events("kept", 1..=1)).await?;
    store.append(Append { keys: vec!["out_1".into()], ..events("a", 1..=3) }).await?;
    let artifacts = store.artifact_dir(&id("a"));
    fs::create_dir(&artifacts)?;
    fs::write(artifacts.join("out_1"), "output")?;
    let _ownership = store.try_own(&id("a"))?;

    store.delete(&id("a")).await?;
    store.delete(&id("a")).await?;

    assert_eq!(store.summary(&id("a")).await?, None);
    assert!(!artifacts.exists() && !folder.path().join("locks/a").exists());
    for seq in [1, 4] {
        assert!(matches!(store.append(events("a", seq..=seq)).await, Err(StoreError::NoSession)));
    }
    store.append(events("b", 1..=1)).await?;
    assert_eq!(store.session_by_key("out_1").await?, None);
    let positions: String =
        sql(&folder)?.query_one("SELECT group_concat(position ORDER BY position) FROM events", [], |row| row.get(0))?;
    assert_eq!(positions, "1,6");
    Ok(())
}

#[tokio::test]
async fn an_event_is_stored_only_if_it_can_be_read_back() -> Result<()> {
    let (_folder, store) = new_store()?;
    let nested = |depth| {
        let mut append = events("a", 1..=1);
        let value = (0..depth).fold(serde_json::Value::Null, |inner, _| vec![inner].into());
        std::sync::Arc::make_mut(&mut append.records[0]).event = sprag_core::Event::AnswerAccepted { value };
        append
    };
    assert!(matches!(store.append(nested(126)).await, Err(StoreError::TooDeep)));
    store.append(nested(125)).await?;
    assert_eq!(store.read(&id("a"), 0).await?, nested(125).records);
    Ok(())
}
