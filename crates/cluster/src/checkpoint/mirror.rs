//! Knows what PostgreSQL has of a task's files, and so which of them a result has to bring along.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sprag_core::{CallId, ContentId, Mask, SessionId};
use sprag_store::Append;
use sprag_tasks::KeptCheckout;

use super::candidates::{Candidate, Candidates, INDEX, Writes};
use super::read::{Stamp, read};
use super::{BATCH_BYTES, CHECKOUT, COPIES, Checkpoint, Name, State};
use crate::Error;
use crate::connection::Connection;
use crate::postgres::Postgres;

/// Of all versions of a task's files. Further ones are left out.
const MAX_TASK_BYTES: usize = 2 << 30;

pub(crate) struct Mirror {
    folder: PathBuf,
    checkout: Option<Arc<KeptCheckout>>,
    /// The reset that the known files of the checkout are changes to.
    key: Option<String>,
    known: HashMap<Name, State>,
    /// Sent with a write that was refused or abandoned, which may have committed all the same.
    in_doubt: HashSet<Name>,
    blobs: HashSet<ContentId>,
    blob_bytes: usize,
    /// Spares reading again the files that no journal speaks of.
    stamps: HashMap<Name, Stamp>,
    unconfirmed_stamps: Vec<(Name, Stamp)>,
    /// The open calls to MCP servers, whose writes no journal has.
    external: HashSet<CallId>,
}

impl Mirror {
    pub(crate) async fn load(postgres: &Postgres, task: &SessionId, folder: &Path) -> Result<Self, Error> {
        let id = &task.as_str();
        let key = postgres.value("SELECT checkout_key FROM sprag.tasks WHERE session = $1", &[id]).await?.flatten();
        let (mut known, mut blobs, mut blob_bytes) = (HashMap::new(), HashSet::new(), 0);
        for row in postgres.query("SELECT name, mode, hash FROM sprag.files WHERE task = $1", &[id]).await? {
            known.insert(Name(row.get(0)?), State { mode: row.get(1)?, hash: row.get::<Option<_>>(2)?.map(ContentId) });
        }
        for row in postgres.query("SELECT hash, length(content) FROM sprag.blobs WHERE task = $1", &[id]).await? {
            blobs.insert(ContentId(row.get(0)?));
            blob_bytes += row.get::<i32>(1)? as usize;
        }
        let (in_doubt, stamps, unconfirmed_stamps, external) = Default::default();
        Ok(Self {
            folder: folder.into(),
            checkout: None,
            key,
            known,
            in_doubt,
            blobs,
            blob_bytes,
            stamps,
            unconfirmed_stamps,
            external,
        })
    }

    pub(crate) fn keep(&mut self, kept: KeptCheckout) {
        if self.checkout.as_ref().is_some_and(|own| own.key == kept.key) {
            return;
        }
        if self.key.as_ref() != Some(&kept.key) {
            self.known.retain(|name, _| name.within(CHECKOUT).is_none());
        }
        self.stamps.clear();
        // The index is large, and every checkout starts with the same.
        let (name, stamp) = (Name::new(CHECKOUT, INDEX.as_ref()), Stamp::of(&kept.checkout.path().join(INDEX)));
        self.stamps.extend(stamp.filter(|_| !self.known.contains_key(&name)).map(|stamp| (name, stamp)));
        self.checkout = Some(kept.into());
    }

    /// `None` if these events come with no change to a file.
    pub(crate) async fn take(
        &mut self,
        connection: &Connection,
        appends: &[&Append],
    ) -> Result<Option<Checkpoint>, Error> {
        self.unconfirmed_stamps.clear();
        let writes = Writes::of(appends, &mut self.external);
        let is_ready = |kept: &Arc<KeptCheckout>| kept.checkout.has_files_for(&kept.key).unwrap_or(false);
        let Some(kept) = self.checkout.clone().filter(|_| !writes.is_empty()).filter(is_ready) else {
            return Ok(None);
        };
        let mut candidates = Candidates::find(self.folder.clone(), kept.clone(), writes).await?;
        for (name, state) in &self.known {
            candidates.add_known(name, state);
        }
        candidates.names.retain(|name, _| name.within(COPIES).is_none() || !self.known.contains_key(name));
        let checkpoint = self.read_changed(connection, kept, candidates).await?;
        self.in_doubt.extend(checkpoint.files.iter().map(|(name, _)| name.clone()));
        Ok(Some(checkpoint))
    }

    /// For a checkpoint that has been committed.
    pub(crate) fn confirm(&mut self, checkpoint: Option<Checkpoint>) {
        let Some(Checkpoint { key, files, blobs }) = checkpoint else { return };
        self.key = key;
        for (name, _) in &files {
            self.in_doubt.remove(name);
        }
        self.known.extend(files);
        self.note_blobs(blobs);
        self.stamps.extend(self.unconfirmed_stamps.drain(..));
    }

    fn note_blobs(&mut self, blobs: Vec<(ContentId, Vec<u8>)>) {
        self.blob_bytes += blobs.iter().map(|(_, content)| content.len()).sum::<usize>();
        self.blobs.extend(blobs.into_iter().map(|(hash, _)| hash));
    }

    /// Contents that do not fit into the result's own statement are sent ahead. Nothing names them until that commits.
    async fn read_changed(
        &mut self,
        connection: &Connection,
        kept: Arc<KeptCheckout>,
        candidates: Candidates,
    ) -> Result<Checkpoint, Error> {
        let mut checkpoint = Checkpoint { key: Some(kept.key.clone()), ..Checkpoint::default() };
        let unless_written = |name: &Name, it: Candidate| self.stamps.get(name).copied().filter(|_| !it.is_written);
        let pending = candidates.names.into_iter().map(|(name, it)| (unless_written(&name, it), name, it.is_ignored));
        let (mut pending, mask) = (pending.collect::<Vec<_>>(), kept.mask());
        while !pending.is_empty() {
            if !checkpoint.blobs.is_empty() {
                let blobs = std::mem::take(&mut checkpoint.blobs);
                send_ahead(connection, &blobs).await?;
                self.note_blobs(blobs);
            }
            let (folder, kept, mask) = (self.folder.clone(), kept.clone(), mask.clone());
            let read = move || (read_batch(&mut pending, &folder, kept.checkout.path(), &mask), pending);
            let (batch, rest) = tokio::task::spawn_blocking(read).await?;
            let mut added = HashSet::new();
            for (name, stamp, mut state, content) in batch {
                match state.hash.clone().filter(|hash| !self.blobs.contains(hash)) {
                    Some(_) if self.blob_bytes > MAX_TASK_BYTES => state = State::of_mode(State::LEFT_OUT),
                    Some(hash) if added.insert(hash.clone()) => checkpoint.blobs.push((hash, content)),
                    _ => {}
                }
                // What kept it out may pass, as a shortage of descriptors does.
                let stamp = stamp.filter(|_| state.mode != State::LEFT_OUT);
                self.unconfirmed_stamps.extend(stamp.map(|stamp| (name.clone(), stamp)));
                let is_missing_copy = state.hash.is_none() && name.within(COPIES).is_some();
                let is_new = self.known.get(&name) != Some(&state) || self.in_doubt.contains(&name);
                if is_new && !is_missing_copy {
                    checkpoint.files.push((name, state));
                }
            }
            pending = rest;
        }
        Ok(checkpoint)
    }
}

async fn send_ahead(connection: &Connection, blobs: &[(ContentId, Vec<u8>)]) -> Result<(), Error> {
    let task = connection.owner.as_ref().map(|owner| owner.task.as_str());
    let (hashes, contents): (Vec<_>, Vec<_>) = blobs.iter().map(|(hash, content)| (&*hash.0, &**content)).unzip();
    let sql = "INSERT INTO sprag.blobs SELECT $1, * FROM unnest($2, $3) ON CONFLICT DO NOTHING";
    connection.servers.postgres.query(sql, &[&task, &hashes, &contents]).await.map(drop)
}

/// Reads some of the pending files, and passes over those that still have the given stamp. Blocks.
fn read_batch(
    pending: &mut Vec<(Option<Stamp>, Name, bool)>,
    folder: &Path,
    checkout: &Path,
    mask: &Mask,
) -> Vec<(Name, Option<Stamp>, State, Vec<u8>)> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES
        && let Some((earlier, name, is_ignored)) = pending.pop()
    {
        let (top, path) = name.within(CHECKOUT).map_or((folder, name.path()), |path| (checkout, path));
        let stamp = Stamp::of(&top.join(path));
        if stamp.is_none() || stamp != earlier {
            let (state, content) = read(top, path, is_ignored, mask);
            bytes += content.len();
            batch.push((name, stamp, state, content));
        }
    }
    batch
}
