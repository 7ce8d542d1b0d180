//! Following a session within one process.

use std::sync::Arc;

use anyhow::Result;
use sprag_store::Notice;

use crate::fixtures::*;

#[tokio::test]
async fn history_comes_first_and_live_frames_keep_their_places() -> Result<()> {
    let (_folder, store) = new_store()?;
    store.append(events("a", 1..=3)).await?;
    store.publish(&id("a"), frame("unheard"));
    let mut subscription = store.subscribe(&id("a"), 1);
    store.publish(&id("a"), frame("x"));
    store.append(events("a", 4..=5)).await?;
    store.publish(&id("b"), frame("elsewhere"));
    store.publish(&id("a"), frame("y"));
    store.append(events_saying("a", 6..=6, &"large".repeat(100_000))).await?;
    store.publish(&id("a"), frame("z"));
    store.append(events("a", 7..=7)).await?;
    assert_eq!(hear(&mut subscription, 9).await?, "2 3 x 4 5 y 6 z 7");
    assert!(!is_ready(subscription.next()).await);
    Ok(())
}

#[tokio::test]
async fn a_laggard_holds_nothing_and_catches_up_from_the_log() -> Result<()> {
    for (frames, text) in [(2000, "x".into()), (20, "x".repeat(50_000))] {
        let (_folder, store) = new_store()?;
        let (mut laggard, mut prompt) = (store.subscribe(&id("a"), 0), store.subscribe(&id("a"), 0));
        let append = events("a", 1..=1);
        let record = Arc::downgrade(&append.records[0]);
        store.append(append).await?;
        assert_eq!(hear(&mut prompt, 1).await?, "1");
        for _ in 0..frames {
            store.publish(&id("a"), frame(&text));
            assert!(hear(&mut prompt, 1).await? == text);
        }
        store.append(events("a", 2..=3)).await?;
        assert!(record.upgrade().is_none());

        assert_eq!(hear(&mut laggard, 3).await?, "1 2 3");
        assert!(!is_ready(tokio::task::unconstrained(laggard.next())).await);
        store.publish(&id("a"), frame("again"));
        assert_eq!(hear(&mut laggard, 1).await?, "again");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn subscribers_that_join_midway_and_keep_being_cancelled_hear_everything_in_order() -> Result<()> {
    const LAST: u64 = 400;
    let (_folder, store) = new_store()?;
    let mut listeners = tokio::task::JoinSet::new();
    for seq in 1..=LAST {
        if seq % 40 == 1 {
            let mut subscription = store.subscribe(&id("a"), 0);
            listeners.spawn(async move {
                let mut heard = 0;
                while heard < LAST {
                    tokio::select! {
                        notice = subscription.next() => match notice.unwrap().unwrap() {
                            Notice::Stored(record) => {
                                heard += 1;
                                assert_eq!(record.seq, heard);
                            }
                            Notice::Live(live) => assert_eq!(*live, frame(&format!("after {heard}"))),
                        },
                        () = tokio::task::yield_now() => {}
                    }
                }
            });
        }
        store.publish(&id("a"), frame(&format!("after {}", seq - 1)));
        store.append(events("a", seq..=seq)).await?;
    }
    soon(listeners.join_all()).await?;
    Ok(())
}

#[tokio::test]
async fn deleting_ends_subscriptions_and_watches_even_later_ones() -> Result<()> {
    let (_folder, store) = new_store()?;
    let (mut subscription, mut watch) = (store.subscribe(&id("a"), 0), store.watch(&id("a")));
    store.append(events("a", 1..=1)).await?;
    store.delete(&id("a")).await?;
    assert_eq!(hear(&mut subscription, 3).await?, "1 end end");
    soon(watch.beyond(9)).await?;
    drop((subscription, watch));

    assert_eq!(hear(&mut store.subscribe(&id("a"), 0), 1).await?, "end");
    soon(store.watch(&id("a")).beyond(9)).await
}

#[tokio::test]
async fn a_watch_waits_for_the_log_alone() -> Result<()> {
    let (_folder, store) = new_store()?;
    store.append(events("a", 1..=2)).await?;
    let mut watch = store.watch(&id("a"));
    soon(watch.beyond(1)).await?;
    store.publish(&id("a"), frame("x"));
    store.append(events("b", 1..=5)).await?;
    assert!(!is_ready(watch.beyond(2)).await);
    store.append(events("a", 3..=3)).await?;
    assert!(is_ready(watch.beyond(2)).await);
    Ok(())
}
