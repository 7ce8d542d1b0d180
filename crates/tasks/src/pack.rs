//! Packs a task into one file, and stops it here if it has not ended.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{CommitRange, Event, Session, TaskEvent, TaskId, TaskStart, TaskState, describe};
use sprag_engine::abridged;
use sprag_git::Git;
use sprag_transfer::{MAX_PACK_BYTES, Manifest, Pack, Snapshot, packed_logs};

use crate::error::refuse;
use crate::folder::Lock;
use crate::repository::UserRepository;
use crate::tasks::Listed;
use crate::worker::Stopped;
use crate::{Error, Row, Tasks};

const STOP_WAIT: Duration = Duration::from_secs(60);
const CLAIM_POLL: Duration = Duration::from_millis(20);

pub struct Packed {
    /// Of the original.
    pub row: Row,
    /// The original has been stopped, by this pack or an earlier one.
    pub is_stopped: bool,
    /// What its checkout has, and the pack lacks.
    pub warning: Option<String>,
}

impl Tasks {
    /// The task is stopped before anything is read, so the file never exists while the task goes on here. If this is
    /// cut short, it can be repeated.
    pub async fn pack(&self, id: &TaskId, file: &Path) -> Result<Packed, Error> {
        self.refuse_in_cluster("every clone of the repository sees the task already")?;
        let listed = self.find(id).await?;
        let repository = UserRepository::open(&listed.task.setup, self.engine.env(), None).await?;
        // What can be refused now is refused before the task is stopped.
        self.commits_to_pack(&listed, &repository).await?;
        let folder = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
        if file.metadata().is_ok_and(|it| !it.is_file() || (it.len() > 0 && !Pack::is_at(file))) {
            return Err(Error::Invalid(format!("{} exists, and is no pack; name a new file", file.display())));
        }
        let mut output = tempfile::NamedTempFile::new_in(folder).map_err(Error::file(folder))?;

        let stop = |session: &Session| {
            let goes_on =
                session.task.as_ref().is_some_and(|it| it.ending.is_none() && it.landing.is_none() && !it.is_cancelled);
            Vec::from_iter(goes_on.then_some(Event::Task(TaskEvent::Packed)))
        };
        self.engine.session(&listed.session.id).await?.record_for_task(stop).await?;
        let write = async {
            let (bytes, warning) = self.pack_stopped(id, &repository).await?;
            output.write_all(&bytes).and_then(|()| output.as_file().sync_all()).map_err(Error::file(file))?;
            output.persist(file).map_err(|error| Error::file(file)(error.error))?;
            Ok::<_, Error>(warning)
        };
        let written = write.await;
        let (row, is_stopped) = (self.get(id).await?, self.find(id).await?.task.progress.is_packed);
        match written {
            Err(error) if is_stopped => refuse(format!(
                "{}. {id} has been stopped: pack it again, or let it go on here with `sprag task resume {id}`",
                describe(&error)
            )),
            written => Ok(Packed { row, is_stopped, warning: written? }),
        }
    }

    async fn pack_stopped(&self, id: &TaskId, repository: &UserRepository) -> Result<(Vec<u8>, Option<String>), Error> {
        let slow = |_| Error::Refused("its worker has not left yet".into());
        let claim = Arc::new(tokio::time::timeout(STOP_WAIT, self.claim_when_free(id)).await.map_err(slow)??.0);
        let listed = self.find(id).await?;
        let (task, session) = (&listed.task, self.engine.session(&listed.session.id).await?);
        let work = self.commits_to_pack(&listed, repository).await?;
        let Stopped { snapshot, warning, mask } =
            Stopped::of(self, &session, (&task.setup, &task.progress), &work.base, claim.clone()).await?;
        // If the user has moved the branch, that is what would be landed.
        let snapshot = snapshot.filter(|_| task.progress.work.as_ref().is_some_and(|own| own.head == work.head));
        let snapshot = snapshot.unwrap_or_else(|| Snapshot { head: work.head.clone(), files: work.head.clone() });

        let folder = self.folder.task(id);
        let git_dir = Some(folder.git_dir()).filter(|it| it.join("HEAD").exists());
        let git = repository.clone.git.clone().with_env("GIT_DIR", git_dir.unwrap_or(repository.clone.git_dir.clone()));
        refuse_lfs(&git, &work.base, &snapshot.files).await?;
        let range = [work.head.clone(), snapshot.files.clone(), format!("^{}", work.base)];
        let listing = git.lines(&["rev-list", "--boundary", &range[0], &range[1], &range[2], "--"]).await?;
        let boundary = listing.iter().filter_map(|line| line.strip_prefix('-')).filter(|it| *it != work.base);
        let needs = [&*work.base].into_iter().chain(boundary).map(Into::into).collect();
        let too_large = |most| format!("its changes are over {most} MiB; have git ignore the large files");
        let objects = objects_of(git, range.join("\n") + "\n", too_large).await?;

        let inside = Path::new(session.directory()).strip_prefix(folder.checkout()).unwrap_or("".as_ref());
        let manifest = Manifest { id: id.clone(), folder: inside.to_string_lossy().into(), work, snapshot, needs };
        let unable = |why: String| Error::Refused(format!("cannot pack {id}: {why}"));
        let logs = packed_logs(&self.engine, session.clone(), &folder.checkout(), mask).await;
        let logs = logs.map_err(|error| unable(describe(&error)))?;
        if !task.state.has_ended() || self.find(id).await?.session.last_event_seq != listed.session.last_event_seq {
            return Err(unable("it has been continued meanwhile; try again".into()));
        }
        let bytes = Pack { manifest, logs, objects }.into_bytes().map_err(|error| unable(describe(&error)))?;
        Ok((bytes, warning))
    }

    async fn claim_when_free(&self, id: &TaskId) -> Result<Lock, Error> {
        loop {
            let lock = self.folder.lock().await?;
            if let Some(claim) = self.folder.task(id).claim()? {
                return Ok(claim);
            }
            drop(lock);
            tokio::time::sleep(CLAIM_POLL).await;
        }
    }

    /// The commits of an unlanded task that it builds on count as its own, since no other clone has them.
    async fn commits_to_pack(&self, listed: &Listed, repository: &UserRepository) -> Result<CommitRange, Error> {
        let (id, setup, task) = (listed.id(), &listed.task.setup, &listed.task.progress);
        if listed.task.state == TaskState::Landed {
            return refuse(format!("{id} has landed, so there is nothing to move; push its branch instead"));
        }
        if listed.task.setup.via.is_some() {
            return refuse(format!("another agent does {id}, and its work cannot be packed; push its branch instead"));
        }
        if task.landing.is_some() || task.is_cancelled {
            return refuse(format!("{id} is being landed or cancelled; `sprag task wait {id}` waits for the end"));
        }
        if setup.via.is_some() && listed.task.state != TaskState::Done {
            return refuse(format!(
                "another agent works on {id}, and its progress cannot be packed; wait until it is done"
            ));
        }
        let mut work = match (&task.work, &setup.start) {
            (Some(work), _) => work.clone(),
            (None, TaskStart::Commit(commit)) => CommitRange::empty_at(commit),
            (None, TaskStart::After(earlier)) => {
                let is_done = |it: &Listed| matches!(it.task.state, TaskState::Done | TaskState::Landed);
                let found = self.find_any(earlier).await?.filter(is_done).and_then(|it| it.task.progress.result);
                let why = || format!("{id} starts from the result of {earlier}; pack it once that task is done");
                CommitRange::empty_at(&found.ok_or_else(|| Error::Refused(why()))?.head)
            }
        };
        let target = if let Some(branch) = &setup.lands_on { repository.tip_of(branch).await? } else { None };
        if listed.task.state == TaskState::Done
            && let Some(head) = repository.tip_of(&id.branch()).await?.filter(|tip| *tip != work.head)
        {
            work.head = head;
            work = UserRepository::own_commits(&repository.git, &work, target.as_ref().unwrap_or(&work.base)).await?;
        }
        if let Some(target) = target
            && setup.after().is_some()
        {
            let fork = repository.git.query(&["merge-base", &work.base, &target]).await?;
            let is_unlanded = self.unlanded_predecessor(listed).await?.is_some();
            work.base = fork.filter(|_| is_unlanded).unwrap_or(work.base);
        }
        Ok(work)
    }
}

/// Git has only pointers to such files, so their contents would be lost.
async fn refuse_lfs(git: &Git, base: &str, files: &str) -> Result<(), Error> {
    if !git.uses_lfs(&[files.into()]).await? {
        return Ok(());
    }
    let pointers = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", "-G^oid sha256:", base, files];
    match git.entries(&pointers).await? {
        changed if changed.is_empty() => Ok(()),
        changed => refuse(format!("a pack cannot hold the files of Git LFS, such as {}", abridged(&changed, ", "))),
    }
}

/// `too_large` is given the limit, in MiB.
pub(crate) async fn objects_of(
    git: Git,
    revisions: String,
    too_large: impl FnOnce(usize) -> String,
) -> Result<Vec<u8>, Error> {
    let (folder, too_large) = (git.folder().to_owned(), too_large(MAX_PACK_BYTES >> 20));
    let pack = move || {
        let mut running = git.spawn(&["pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"])?;
        running.send(revisions.as_bytes());
        match running.output(MAX_PACK_BYTES as u64) {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => refuse(format!("git cannot pack its files: {}", output.stderr.trim())),
            Err(error) if error.kind() == std::io::ErrorKind::FileTooLarge => refuse(too_large),
            Err(error) => Err(Error::file(folder)(error)),
        }
    };
    tokio::task::spawn_blocking(pack).await.map_err(sprag_engine::Error::from)?
}
