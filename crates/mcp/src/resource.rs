//! A server's resources. They are offered as one more of its tools, so that rules, hooks and the search cover them.

use futures_util::TryFutureExt;
use rmcp::model::{ClientRequest, ReadResourceRequest, ReadResourceRequestParams, ServerResult};
use serde_json::{Map, Value, json};
use sprag_core::{ToolSpec, shortened};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::connection::CONTROL_TIMEOUT;
use crate::exchange::Continuation;
use crate::{Asker, Connection, McpError, Part, Reply, Tool, listing, prefix_of, tool};

/// After the server's prefix.
pub(crate) const TOOL: &str = "mcp_resources";
const MAX_DESCRIPTION_CHARS: usize = 300;

impl Connection {
    /// Even a server that lists no resources may link to some in its results.
    pub(crate) async fn resource_tool(&self) -> Option<Tool> {
        self.capabilities().resources?;
        let spec = ToolSpec {
            name: prefix_of(&self.name) + TOOL,
            description: format!("Read a resource of the MCP server {}. Without a uri, list them.", self.name),
            parameters: json!({"type": "object", "properties": {"uri": {"type": "string"}}}),
        };
        // A server that is slow to list its resources is likely to have some.
        let has_some = timeout(CONTROL_TIMEOUT, self.finds_resources()).await.unwrap_or(true);
        Some(Tool { spec, is_on_demand: !has_some, own_name: None })
    }

    pub(crate) async fn use_resources(
        &self,
        arguments: &Map<String, Value>,
        asker: &dyn Asker,
        cancel: &CancellationToken,
    ) -> Result<Reply, McpError> {
        let parts = match arguments.get("uri").and_then(Value::as_str).filter(|uri| !uri.is_empty()) {
            Some(uri) => self.read(uri, asker, cancel).await?,
            None => {
                let listed = cancel.run_until_cancelled(self.list_resources()).await;
                vec![Part::Text(listed.ok_or_else(|| McpError::Cancelled { server: self.name.clone() })??)]
            }
        };
        Ok(Reply { parts, is_error: false })
    }

    /// Many servers announce resources and have none, so this looks at the first pages.
    async fn finds_resources(&self) -> bool {
        let (fixed, templates) = tokio::join!(self.peer.list_resources(None), self.peer.list_resource_templates(None));
        fixed.is_ok_and(|page| !page.resources.is_empty() || page.next_cursor.is_some())
            || templates.is_ok_and(|page| !page.resource_templates.is_empty())
    }

    /// One line for each. The templates come first, since a long result is cut.
    async fn list_resources(&self) -> Result<String, McpError> {
        let (peer, timeout) = (&self.peer, self.list_timeout());
        let (fixed, templates) = tokio::join!(
            listing::list(timeout, |at| peer.list_resources(at).map_ok(|it| (it.resources, it.next_cursor))),
            listing::list(timeout, |at| {
                peer.list_resource_templates(at).map_ok(|it| (it.resource_templates, it.next_cursor))
            }),
        );
        // A server without templates often does not know the request for them.
        let (fixed, templates) = (fixed.map_err(|error| self.unavailable(error))?, templates.map(|it| it.items));
        let line = |uri, name, about: Option<String>| {
            let about = about.iter().flat_map(|text| text.split_whitespace()).collect::<Vec<_>>().join(" ");
            format!("{uri} ({name}) {}", shortened(&about, MAX_DESCRIPTION_CHARS)).trim_end().to_owned()
        };
        let templates = templates.into_iter().flatten().map(|it| line(it.uri_template, it.name, it.description));
        let mut lines =
            Vec::from_iter(templates.chain(fixed.items.into_iter().map(|it| line(it.uri, it.name, it.description))));
        lines.extend(fixed.is_cut.then(|| "(There are more.)".into()));
        Ok(if lines.is_empty() { "It lists no resources.".into() } else { lines.join("\n") })
    }

    async fn read(&self, uri: &str, asker: &dyn Asker, cancel: &CancellationToken) -> Result<Vec<Part>, McpError> {
        let request = |Continuation { responses, state }| {
            let mut params = ReadResourceRequestParams::new(uri);
            (params.input_responses, params.request_state) = (responses, state);
            ClientRequest::ReadResourceRequest(ReadResourceRequest::new(params))
        };
        match self.exchange(request, asker, cancel).await? {
            ServerResult::ReadResourceResult(result) => {
                Ok(result.contents.into_iter().map(tool::resource_part).collect())
            }
            _ => Err(self.unanswered("its answer is not a resource")),
        }
    }
}
