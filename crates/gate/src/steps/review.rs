//! The steps that are an agent's opinion of the diff: review and document.

use globset::GlobBuilder;

use crate::commits::Change;
use crate::patch::Patch;
use crate::run::Report;
use crate::transition::StepResult;
use crate::worker::Worker;
use crate::{Error, Step};

/// The agent is told to read the rest of a longer diff itself.
const MAX_DIFF_BYTES: usize = 120_000;

const REVIEW: &str = "Review this change as its most careful maintainer would. Look for wrong behaviour, lost data, \
    security holes, broken callers, missing tests for new behaviour, and files that should not be there. Read the code \
    around it before you object. Leave style to the linter, and change no file.";
const DOCUMENT: &str = "Bring the project's existing documentation in line with this change: correct what it has made \
    untrue, and add what a user now needs to know. Edit documentation only, and nothing if it is still right. Report as \
    findings only the gaps that you could not close yourself.";

/// Without a slash a pattern matches a file's name, and with one its path.
pub(super) fn matches(pattern: &str, path: &str) -> bool {
    let subject = if pattern.contains('/') { path } else { path.rsplit('/').next().unwrap_or(path) };
    let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
    let pattern = if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.into() };
    GlobBuilder::new(&pattern).literal_separator(true).build().is_ok_and(|it| it.compile_matcher().is_match(subject))
}

impl Worker<'_> {
    pub(crate) async fn review(&mut self) -> Result<StepResult, Error> {
        let fork = self.fork_point().await?;
        let (ignored, files) = self.changed_files(&fork).await?;
        if files.is_empty() && self.run.open_findings(Step::Review).next().is_none() {
            return Ok(StepResult::Passed(Some("no file to review".into())));
        }
        let applying =
            self.settings.path_instructions.iter().filter(|it| files.iter().any(|file| matches(&it.path, file)));
        let rules = applying.map(|entry| format!("For {}: {}", entry.path, entry.instructions));
        let rules = self.settings.review_instructions.clone().into_iter().chain(rules).collect::<Vec<_>>().join("\n");
        let mut diffs = format!("The whole change:\n{}", self.diff(&fork, &ignored).await?);
        if let Some(seen) = &self.run.step(Step::Review).commit
            && *seen != self.run.head
            && self.gate.git.is_ancestor(seen, &self.run.head).await?
        {
            let added = self.diff(seen, &ignored).await?;
            diffs += &format!("\n\nOf that, this was added since the last review. Look hardest at it:\n{added}");
        }
        self.ask_for_findings(Step::Review, &[REVIEW, &rules, &Self::describe_files(&fork, &files), &diffs]).await
    }

    pub(crate) async fn document(&mut self) -> Result<StepResult, Error> {
        let fork = self.fork_point().await?;
        let (ignored, files) = self.changed_files(&fork).await?;
        if files.is_empty() {
            return Ok(StepResult::Skipped("no file to document".into()));
        }
        let rules = self.settings.document_instructions.clone().unwrap_or_default();
        let parts = [DOCUMENT, &rules, &Self::describe_files(&fork, &files), &self.diff(&fork, &ignored).await?];
        let mut outcome = self.ask_for_findings(Step::Document, &parts).await?;
        outcome.hide(&self.mask());
        let StepResult::Reviewed { findings, resolved, summary } = outcome else { return Ok(outcome) };
        self.draft(Step::Document, Change::Documentation(Report { findings, resolved, summary })).await
    }

    /// Those that the settings ignore, and the others.
    async fn changed_files(&self, fork: &str) -> Result<(Vec<String>, Vec<String>), Error> {
        Ok(self.gate.git.differing(fork, &self.run.head).await?.into_iter().partition(|file| self.is_ignored(file)))
    }

    fn is_ignored(&self, file: &str) -> bool {
        self.settings.ignore_patterns.iter().any(|pattern| matches(pattern, file))
    }

    /// A rename hides the file's text, which nobody has reviewed if the file was ignored.
    async fn may_show_renames(&self, from: &str) -> Result<bool, Error> {
        if self.settings.ignore_patterns.is_empty() {
            return Ok(true);
        }
        let list =
            ["diff-tree", "-r", "-z", "--name-status", "--find-renames", "--diff-filter=R", from, &self.run.head];
        let renames = self.gate.git.entries(&list).await?;
        Ok(!renames.as_chunks().0.iter().any(|[_, old, _]| self.is_ignored(old)))
    }

    /// Made in the bare repository, where the branch's `.gitattributes` cannot hide a file from it.
    async fn diff(&self, from: &str, ignored: &[String]) -> Result<String, Error> {
        let renames = if self.may_show_renames(from).await? { "--find-renames" } else { "--no-renames" };
        let args = ["diff-tree", "-r", "--patch", renames, from, &self.run.head];
        let Patch { text, is_cut } = Patch::of(&self.gate.git, &args, ignored, MAX_DIFF_BYTES).await?;
        let rest = if is_cut {
            format!("\nIt is cut here. Read the rest with `git diff {renames} {from} HEAD`.")
        } else {
            "".into()
        };
        Ok(format!("<diff>\n{}\n</diff>{rest}", text.trim_end_matches('\n')))
    }
}
