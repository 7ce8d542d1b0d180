//! Keeps the gate's own changes out of `protected_paths`. The author's commits may change those files.

use std::collections::BTreeSet;
use std::path::Path;

use sprag_git::Commit;

use super::review::matches;
use crate::transition::StepResult;
use crate::worker::{Worker, obstacle};
use crate::{Error, Step};

/// A pattern that matches a folder protects all that is in it. `name/**` protects `name` too, which may be a file.
fn protects(pattern: &str, file: &str) -> bool {
    let root = pattern.strip_suffix("/**").map(|root| format!("/{}", root.trim_start_matches("./")));
    let mut paths = Path::new(file).ancestors().filter_map(Path::to_str).filter(|path| !path.is_empty());
    paths.any(|path| matches(pattern, path) || root.as_ref().is_some_and(|root| matches(root, path)))
}

impl Worker<'_> {
    /// What every agent is told.
    pub(super) fn protected_paths_notice(&self) -> String {
        match self.settings.protected_paths.join(", ") {
            patterns if patterns.is_empty() => patterns,
            patterns => format!("Only the author may change files that match these patterns: {patterns}"),
        }
    }

    /// Takes back the commits that an action has added, if they change a protected file. `head` and `fixes` are from
    /// before the action. It judges the commits and not the checkout, so it also sees what a hook has added.
    pub(crate) async fn drop_protected_changes(
        &mut self,
        step: Step,
        (head, fixes): (Commit, usize),
    ) -> Result<Option<StepResult>, Error> {
        if self.settings.protected_paths.is_empty() || self.run.fixes.len() == fixes {
            return Ok(None);
        }
        let files = self.gate.git.differing(&head, &self.run.head).await?;
        let Some(refusal) = self.refuse_protected(files.iter().map(String::as_str)) else { return Ok(None) };
        self.gate.git.run(&["update-ref", &self.run.head_ref(), &head]).await?;
        self.log(step, "That commit changed a protected file, and was dropped.");
        self.run.head = head;
        self.run.fixes.truncate(fixes);
        Ok(Some(refusal))
    }

    /// The entries of the checkout's index, if any path is protected.
    pub(super) async fn index_if_protected(&self) -> Result<BTreeSet<String>, Error> {
        if self.settings.protected_paths.is_empty() {
            return Ok(BTreeSet::new());
        }
        Ok(self.checkout.git().entries(&["ls-files", "-z", "--stage"]).await?.into_iter().collect())
    }

    /// Refuses the resolution of a conflict that has changed a protected file since the index was `before`.
    pub(super) async fn refuse_protected_since(&self, before: &BTreeSet<String>) -> Result<Option<StepResult>, Error> {
        let after = self.index_if_protected().await?;
        Ok(self.refuse_protected(before.symmetric_difference(&after).filter_map(|it| Some(it.split_once('\t')?.1))))
    }

    pub(super) fn refuse_protected<'a>(&self, mut files: impl Iterator<Item = &'a str>) -> Option<StepResult> {
        files.find_map(|file| {
            let pattern = self.settings.protected_paths.iter().find(|pattern| protects(pattern, file))?;
            Some(obstacle(format!(
                "the gate may not change {file}, which matches `{pattern}` in `protected_paths`; change it yourself \
                 and push again, or retry"
            )))
        })
    }
}
