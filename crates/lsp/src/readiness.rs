//! Whether a server has finished loading its project. Until then it answers from what it has, and does not say so.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// Counted from when the loading began, so that a server that never finishes does not delay every question.
const LOADING_WAIT: Duration = Duration::from_secs(20);
const MAX_TASKS: usize = 100;

#[derive(Default)]
pub(crate) struct Readiness {
    /// What rust-analyzer last said in `experimental/serverStatus`. It outranks the tasks, which have gaps between them.
    is_quiescent: Option<bool>,
    /// The tokens of the progress reports that have begun and not ended.
    tasks: HashSet<String>,
    loading_since: Option<Instant>,
    /// What keeps it from knowing the whole project, by its own account.
    pub(crate) trouble: Option<String>,
}

impl Readiness {
    /// For a server that is known to report its status, and so is loading until it says otherwise.
    pub(crate) fn expect_status(&mut self) {
        self.is_quiescent.get_or_insert(false);
        self.update();
    }

    pub(crate) fn reports_status(&self) -> bool {
        self.is_quiescent.is_some()
    }

    /// Says whether the notification was about this.
    pub(crate) fn receive(&mut self, method: &str, params: &Value) -> bool {
        match (method, params["value"]["kind"].as_str()) {
            ("experimental/serverStatus", _) => {
                self.is_quiescent = params["quiescent"].as_bool();
                let message = params["message"].as_str().filter(|_| params["health"] != "ok");
                self.trouble = message.map(|it| format!("{it:.300}").split_whitespace().collect::<Vec<_>>().join(" "));
            }
            ("$/progress", Some("begin")) if self.tasks.len() < MAX_TASKS => _ = self.tasks.insert(token(params)),
            ("$/progress", Some("end")) => _ = self.tasks.remove(&token(params)),
            _ => return false,
        }
        self.update();
        true
    }

    fn update(&mut self) {
        let is_loading = !self.is_quiescent.unwrap_or(self.tasks.is_empty());
        self.loading_since = is_loading.then(|| self.loading_since.unwrap_or_else(Instant::now));
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.loading_since.is_some()
    }
}

fn token(params: &Value) -> String {
    format!("{:.200}", params["token"].to_string())
}

/// False if the server is still loading after the wait.
pub(crate) async fn wait_until_loaded(readiness: &watch::Sender<Readiness>) -> bool {
    let Some(since) = readiness.borrow().loading_since else { return true };
    timeout_at(since + LOADING_WAIT, readiness.subscribe().wait_for(|it| !it.is_loading())).await.is_ok()
}
