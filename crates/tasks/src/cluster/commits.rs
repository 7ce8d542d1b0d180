//! Gets commits from one machine to another. Those on origin's branches go through origin, and the others through the
//! cluster: the user's unpushed ones, a result that is not delivered yet, and what a landing has rebased.

use sprag_core::{Task, describe};
use sprag_git::{Git, short};

use super::Cluster;
use super::origin::Remote;
use crate::Error;
use crate::error::refuse;

/// A task's branch may be removed at any time, so what only that has does not count as origin's.
const NOT_ON_ORIGIN: [&str; 3] = ["--not", "--exclude=origin/task/*", "--remotes=origin"];

/// Stores what origin lacks of `head`: a line with the commits that it builds on, and then a pack.
pub(crate) async fn share(cluster: &dyn Cluster, git: &Git, head: &str) -> Result<(), Error> {
    let listing = git.lines(&[&["rev-list", "--boundary", head], &NOT_ON_ORIGIN[..], &["--"]].concat()).await?;
    if listing.is_empty() || cluster.has_commits(head).await? {
        return Ok(());
    }
    let bases = Vec::from_iter(listing.iter().filter_map(|line| line.strip_prefix('-')));
    let revisions: String = bases.iter().map(|base| format!("^{base}\n")).chain([format!("{head}\n")]).collect();
    let too_large = |most: usize| {
        let advice = "push the commits that it starts from, run `git fetch origin`, and keep large files out of git";
        format!("what origin lacks of {} is over {most} MiB, and cannot travel with the task; {advice}", short(head))
    };
    let pack = crate::pack::objects_of(git.clone(), revisions, too_large).await?;
    cluster.put_commits(head, &[bases.join(" ").as_bytes(), b"\n", &pack].concat()).await
}

/// Afterwards the clone has `head`, with its history.
pub(crate) async fn obtain(cluster: &dyn Cluster, remote: &Remote, git: &Git, head: &str) -> Result<(), Error> {
    if git.commit_of(checked(head)?).await?.is_some() {
        return Ok(());
    }
    let stored = cluster.commits(head).await?;
    let (bases, pack) =
        match stored.as_deref().and_then(|it| Some(it.split_at(it.iter().position(|byte| *byte == b'\n')?))) {
            Some((bases, rest)) => (String::from_utf8_lossy(bases).into_owned(), Some(rest[1..].to_vec())),
            None => (head.to_owned(), None),
        };
    for base in bases.split_whitespace() {
        if let Err(error) = remote.fetch(checked(base)?).await {
            let why = describe(&error);
            return refuse(format!("origin does not give {}, which the task builds on; push it. {why}", short(base)));
        }
    }
    let (Some(pack), git) = (pack, git.clone()) else { return Ok(()) };
    let index = move || git.run_blocking(&["index-pack", "--stdin"], &pack).map(drop);
    Ok(tokio::task::spawn_blocking(index).await.map_err(sprag_engine::Error::from)??)
}

/// It comes from another machine. Git would take other text for an option, or for a ref to write.
fn checked(commit: &str) -> Result<&str, Error> {
    if matches!(commit.len(), 40 | 64) && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        Ok(commit)
    } else {
        refuse("the task names something that is no commit; remove it, and add it again")
    }
}

/// The commits that the next steps of a task can need. Those that they build on come with them.
pub(crate) fn heads_of(task: &Task) -> Vec<&str> {
    let landing = task.landing.iter().flat_map(|landing| {
        landing.conflict.iter().map(|it| &it.commits).chain(landing.attempt.iter().map(|it| &it.rebased))
    });
    let mut heads = Vec::from_iter(task.result.iter().chain(&task.work).chain(landing).map(|it| &*it.head));
    heads.dedup();
    heads
}
