//! Shows what turns changed.

use std::sync::Arc;

use sprag_core::{Change, Problem, Turn, Version};
use sprag_workspace::Workspace;

use crate::{Error, SessionHandle};

/// Past this, `diffs` names files without their patches, and `texts` gives none.
const MAX_DIFFS_BYTES: usize = 4 << 20;

/// What the agent has done to one file, all told.
#[derive(Clone, Debug, PartialEq)]
pub struct FileDiff {
    pub change: Change,
    /// A unified diff.
    pub patch: String,
}

impl SessionHandle {
    /// The net change to each file in the turns that `wanted` picks.
    pub async fn diffs(&self, wanted: impl Fn(&Turn) -> bool) -> Result<Vec<FileDiff>, Error> {
        let net =
            sprag_core::net(self.log().lock().await?.turns.iter().filter(|turn| wanted(turn)).flat_map(Turn::changes));
        if net.is_empty() {
            return Ok(Vec::new());
        }
        let workspace = self.workspace_with(&net).await?;
        let mask = self.mask();
        let mut room = MAX_DIFFS_BYTES;
        let diff = move |change: Change| {
            let mut patch = if room == 0 { String::new() } else { workspace.diff(std::slice::from_ref(&change)) };
            mask.hide(&mut patch);
            room = room.saturating_sub(patch.len());
            FileDiff { change, patch }
        };
        Ok(tokio::task::spawn_blocking(move || net.into_iter().map(diff).collect()).await?)
    }

    /// Each file's text before and after its change, where it exists. `None` unless all are text, and small enough.
    pub async fn texts(&self, changes: &[Change]) -> Result<Option<Vec<[Option<String>; 2]>>, Error> {
        if changes.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let workspace = self.workspace_with(changes).await?;
        let mask = self.mask();
        let (changes, mut room) = (changes.to_vec(), MAX_DIFFS_BYTES);
        let mut text = move |version: &Version| {
            if *version == Version::Absent {
                return Some(None);
            }
            let mut text = workspace.text_of(version)?;
            room = room.checked_sub(text.len())?;
            mask.hide(&mut text);
            Some(Some(text))
        };
        let texts = move || changes.iter().map(|change| Some([text(&change.before)?, text(&change.after)?])).collect();
        Ok(tokio::task::spawn_blocking(texts).await?)
    }

    /// One that has the copies which these changes name. A cluster's client has neither the checkout nor those.
    async fn workspace_with(&self, changes: &[Change]) -> Result<Arc<Workspace>, Error> {
        let engine = &self.engine;
        if !engine.is_clusters_client(&*self.log().lock().await?) {
            return engine.workspace(self.directory());
        }
        let workspace = engine.workspace(&engine.data_dir().to_string_lossy())?;
        let id_of = |it: &Version| if let Version::File { content, .. } = it { Some(content.clone()) } else { None };
        let ids = Vec::from_iter(changes.iter().flat_map(|it| [&it.before, &it.after]).filter_map(id_of));
        for copy in engine.0.store.copies(self.id(), &ids).await? {
            workspace.keep_copy(&copy).map_err(|error| Error::Setup(Problem::of(error)))?;
        }
        Ok(workspace)
    }
}
