//! Lists of sessions.

use anyhow::Result;
use sprag_core::{Millis, ProjectId};
use sprag_store::{Query, Store, StoreError};

use crate::fixtures::*;

/// Every page, with `|` between them.
async fn list(store: &Store, mut query: Query) -> Result<String> {
    let mut pages = Vec::new();
    loop {
        let page = store.sessions(query.clone()).await?;
        pages.push(page.sessions.iter().map(|summary| summary.id.as_str()).collect::<String>());
        query.before = page.next;
        if query.before.is_none() {
            return Ok(pages.join("|"));
        }
    }
}

#[tokio::test]
async fn the_most_recently_active_comes_first_whatever_the_clock_says() -> Result<()> {
    let (_folder, store) = new_store()?;
    for (session, seq, clock) in [("a", 1, 9), ("b", 1, 8), ("c", 1, 7), ("d", 1, 6), ("b", 2, 5), ("b", 3, 4)] {
        let mut append = events(session, seq..=seq);
        append.summary.updated_at = Millis(clock);
        store.append(append).await?;
    }
    for (limit, pages) in [(0, "bdca"), (2, "bd|ca"), (3, "bdc|a"), (usize::MAX, "bdca")] {
        assert_eq!(list(&store, Query { limit, ..Query::default() }).await?, pages);
    }
    Ok(())
}

#[tokio::test]
async fn filters_narrow_the_list_and_follow_the_latest_summary() -> Result<()> {
    let (_folder, store) = new_store()?;
    for (session, seq, principal, directory, has_work) in [
        ("a", 1, Some("ci"), "/x", true),
        ("b", 1, Some("bot"), "/x", false),
        ("b", 2, Some("bot"), "/x", true),
        ("c", 1, None, "/y", false),
        ("d", 1, Some("ci"), "/y", true),
        ("d", 2, Some("ci"), "/y", false),
    ] {
        let mut append = events(session, seq..=seq);
        append.summary.principal = principal.map(Into::into);
        append.summary.directory = directory.into();
        append.summary.project_id = ProjectId::of(directory);
        append.summary.has_work = has_work;
        store.append(append).await?;
    }
    let all = Query::default;
    for (query, found) in [
        (Query { principal: Some("ci".into()), limit: 1, ..all() }, "d|a"),
        (Query { principal: Some("' OR 1 --".into()), ..all() }, ""),
        (Query { directory: Some("/x".into()), ..all() }, "ba"),
        (Query { project: Some(ProjectId::of("/y")), ..all() }, "dc"),
        (Query { with_work: true, ..all() }, "ba"),
        (Query { with_work: true, principal: Some("ci".into()), directory: Some("/x".into()), ..all() }, "a"),
    ] {
        assert_eq!(list(&store, query.clone()).await?, found, "{query:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_made_up_cursor_is_refused() -> Result<()> {
    let (_folder, store) = new_store()?;
    for cursor in ["", "ses_1", "-1", "99999999999999999999"] {
        let refused = store.sessions(Query { before: Some(cursor.into()), ..Query::default() }).await;
        assert!(matches!(refused, Err(StoreError::BadCursor)), "{cursor}");
    }
    Ok(())
}
