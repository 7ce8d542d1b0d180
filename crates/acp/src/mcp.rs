//! The MCP servers that an editor brings.

use std::collections::BTreeMap;

use agent_client_protocol::v1::schema::McpServer as Offer;
use sprag_config::{McpServer, McpTransport, Secret};

use crate::fault::Fault;

pub(crate) type Servers = BTreeMap<String, McpServer>;

pub(crate) fn servers_of(offers: Vec<Offer>) -> Result<Servers, Fault> {
    let server_of = |offer| match offer {
        Offer::Stdio(server) => {
            let command = [server.command.to_string_lossy().into_owned()].into_iter().chain(server.args).collect();
            let environment = server.env.into_iter().map(|it| (it.name, Secret::new(it.value))).collect();
            Ok((server.name, McpTransport::Local { command, cwd: None, environment }.into()))
        }
        Offer::Http(server) => {
            let headers = server.headers.into_iter().map(|it| (it.name, Secret::new(it.value))).collect();
            Ok((server.name, McpTransport::Remote { url: server.url, headers }.into()))
        }
        _ => Err(Fault::invalid("one of the editor's MCP servers uses SSE; set it to stdio or HTTP, or turn it off")),
    };
    offers.into_iter().map(server_of).collect()
}
