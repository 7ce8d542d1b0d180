//! Several processes on one data folder.

use std::io::Read;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use sprag_store::{Store, StoreError};
use tempfile::TempDir;

use crate::fixtures::*;

#[tokio::test]
#[ignore = "started by the other tests, as their second process"]
async fn second_process() -> Result<()> {
    let (Ok(role), Ok(folder)) = (std::env::var("PEER_ROLE"), std::env::var("PEER_FOLDER")) else { return Ok(()) };
    let wait_for_stdin_to_close = || {
        println!("ready");
        std::io::stdin().read_to_end(&mut Vec::new())
    };
    if role == "race" {
        wait_for_stdin_to_close()?;
    }
    let store = Store::open(Path::new(&folder))?;
    match &*role {
        "append" => append_next(&store).await?,
        "race" => {
            for _ in 0..5 {
                append_next(&store).await?;
            }
        }
        "flood" => {
            for seq in (1..).step_by(3) {
                store.append(events("a", seq..=seq + 2)).await?;
                if seq == 100 {
                    println!("ready");
                }
            }
        }
        "delete" => store.delete(&id("a")).await?,
        "own" => {
            let _ownership = store.try_own(&id("a"))?.unwrap();
            // It shares stdin, so it outlives this process until the test ends.
            let mut child = Command::new("cat").spawn()?;
            wait_for_stdin_to_close()?;
            child.wait()?;
        }
        _ => anyhow::bail!("no role {role}"),
    }
    Ok(())
}

async fn append_next(store: &Store) -> Result<()> {
    loop {
        let seq = store.summary(&id("a")).await?.map_or(1, |summary| summary.last_event_seq + 1);
        match store.append(events("a", seq..=seq)).await {
            Err(StoreError::Conflict) => {}
            outcome => return Ok(outcome?),
        }
    }
}

#[tokio::test]
async fn twenty_processes_create_one_database_and_share_one_log() -> Result<()> {
    let parent = TempDir::new()?;
    let folder = parent.path().join("new/sprag");
    let mut peers = (0..20).map(|_| Peer::start("race", &folder)).collect::<Result<Vec<_>>>()?;
    peers.iter_mut().try_for_each(Peer::wait_until_ready)?;
    peers.iter_mut().for_each(|peer| peer.0.stdin = None);
    peers.into_iter().try_for_each(Peer::finish)?;
    assert_eq!(whole_log(&Store::open(&folder)?, &id("a")).await?, events("a", 1..=100).records);
    Ok(())
}

#[tokio::test]
async fn a_killed_writer_leaves_whole_appends_and_loses_none_that_returned() -> Result<()> {
    let folder = TempDir::new()?;
    let mut peer = Peer::start("flood", folder.path())?;
    peer.wait_until_ready()?;
    peer.kill()?;
    let store = Store::open(folder.path())?;
    let length = whole_log(&store, &id("a")).await?.len() as u64;
    assert!(length >= 102 && length.is_multiple_of(3), "{length}");
    assert_eq!(store.summary(&id("a")).await?.unwrap().last_event_seq, length);
    Ok(())
}

#[tokio::test]
async fn listeners_hear_of_another_process_s_appends_and_deletion() -> Result<()> {
    let (folder, store) = new_store()?;
    Peer::start("append", folder.path())?.finish()?;
    let mut watch = store.watch(&id("a"));
    soon(watch.beyond(0)).await?;
    let mut subscription = store.subscribe(&id("a"), 0);

    Peer::start("append", folder.path())?.finish()?;
    soon(watch.beyond(1)).await?;
    Peer::start("append", folder.path())?.finish()?;
    store.append(events("a", 4..=4)).await?;
    assert_eq!(hear(&mut subscription, 4).await?, "1 2 3 4");

    Peer::start("delete", folder.path())?.finish()?;
    assert_eq!(hear(&mut subscription, 1).await?, "end");
    soon(watch.beyond(4)).await
}

#[test]
fn a_killed_owner_frees_its_session_though_its_child_lives_on() -> Result<()> {
    let (folder, store) = new_store()?;
    let mut owner = Peer::start("own", folder.path())?;
    owner.wait_until_ready()?;
    assert!(store.try_own(&id("a"))?.is_none());
    assert!(store.try_own(&id("b"))?.is_some());
    owner.kill()?;
    assert!(store.try_own(&id("a"))?.is_some());
    Ok(())
}

#[test]
fn ownership_excludes_the_same_process_until_it_is_dropped() -> Result<()> {
    let (folder, store) = new_store()?;
    let second = Store::open(folder.path())?;
    let ownership = store.try_own(&id("a"))?.unwrap();
    assert!(store.try_own(&id("a"))?.is_none() && second.try_own(&id("a"))?.is_none());
    drop(ownership);
    assert!(second.try_own(&id("a"))?.is_some());
    Ok(())
}
