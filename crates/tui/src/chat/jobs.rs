//! Shows the session's background jobs, and stops them: `/jobs`.

use sprag_core::Job;

use super::Chat;
use super::dialogs::DialogKind;
use super::operations::OperationResult;
use crate::dialog::Dialog;
use crate::menu::Item;
use crate::theme::DIM;
use crate::untrusted::stripped;

impl Chat {
    pub(super) fn running_jobs(&self) -> impl Iterator<Item = &Job> {
        self.session().into_iter().flat_map(|session| session.running_jobs())
    }

    /// For the footer.
    pub(super) fn job_count(&self) -> Option<String> {
        match self.running_jobs().count() {
            0 => None,
            1 => Some("1 job".into()),
            count => Some(format!("{count} jobs")),
        }
    }

    pub(super) fn pick_job(&mut self) {
        let item = |job: &Job| {
            let seconds = sprag_engine::now().since(job.started_at).as_secs();
            Item::new(format!("{:.60}", stripped(&job.command)), format!("running for {seconds} s"))
                .with_value(job.id.to_string())
        };
        let jobs: Vec<_> = self.running_jobs().map(item).collect();
        if jobs.is_empty() {
            return self.scrollback.note("No job is running.", DIM);
        }
        // The refusal comes first, so that a second Enter stops nothing.
        let items = [Item::new("None", "leave them running").with_value("n")].into_iter().chain(jobs).collect();
        self.dialog = Some((DialogKind::PickJob, Dialog::choice("Stop a job?", items)));
    }

    /// `choice` is the dialog's value.
    pub(super) fn stop_job(&mut self, choice: &str) {
        let (Ok(id), Some(open)) = (choice.parse(), &self.open) else { return };
        let session = open.handle.clone();
        self.operations.add(async move { session.stop_job(id).await.map(|()| OperationResult::Rows(Vec::new())) });
    }
}
