//! Has the agent fill in the project's template for a pull request.

use serde::Deserialize;
use serde_json::json;

use super::agent::Answered;
use crate::Step;
use crate::forge::filled_template;
use crate::worker::{Worker, obstacle};

const MAX_TEMPLATE_BYTES: usize = 32 << 10;
const MAX_BODY_CHARS: usize = 40_000;

const FILL: &str = "Fill in this template as the description of the change's pull request. Keep its headings and their \
    order, and replace its placeholders and hints. State only what the change shows or what is listed as checked here. \
    Leave every box that stands for a person's approval or action unticked. Change no file.";

#[derive(Deserialize)]
struct Filled {
    body: String,
}

impl Worker<'_> {
    /// Markdown that is safe to publish. `checks` says how the steps went.
    pub(super) async fn fill_template(&mut self, path: &str, checks: &str) -> Answered<String> {
        let template = match self.read_template(path).await? {
            Ok(template) => template,
            Err(outcome) => return Ok(Err(outcome)),
        };
        let fork = self.fork_point().await?;
        let files = Self::describe_files(&fork, &self.gate.git.differing(&fork, &self.run.head).await?);
        let parts = [FILL, &format!("<template>\n{template}\n</template>"), &format!("Checked:\n{checks}"), &files];
        let body = json!({"type": "string", "maxLength": MAX_BODY_CHARS, "description": "Markdown"});
        let schema = json!({"type": "object", "required": ["body"], "properties": {"body": body}});
        let key = self.key();
        let had_begun = self.checkout.reset_once(&key, &self.run.head).await?;
        let filled = self.ask::<Filled>(Step::Pr, &key, had_begun, &parts, schema).await?;
        Ok(filled.map(|Filled { body }| filled_template(&template, &self.mask().masked(&body))))
    }

    /// From the default branch's commit and not from a checkout, so that no link is followed.
    async fn read_template(&self, path: &str) -> Answered<String> {
        let trusted = self.run.worker_state.origin.as_ref().and_then(|origin| origin.trusted.as_deref());
        let entry = match trusted {
            Some(commit) => self.gate.git.run(&["ls-tree", "--long", commit, "--", path]).await?,
            None => String::new(),
        };
        Ok(match entry.split_whitespace().collect::<Vec<_>>()[..] {
            ["100644" | "100755", _, blob, size, ..]
                if !path.ends_with('/') && size.parse().is_ok_and(|size: usize| size <= MAX_TEMPLATE_BYTES) =>
            {
                Ok(self.gate.git.run(&["cat-file", "blob", blob]).await?.trim_start_matches('\u{feff}').into())
            }
            _ => Err(obstacle(format!(
                "`pr.template` names {path}, which is not a file of at most {} KiB on the default branch; correct it \
                 and rerun, or answer skip and open the pull request yourself",
                MAX_TEMPLATE_BYTES >> 10
            ))),
        })
    }
}
