//! Converts the MCP servers that an editor passes with a session into Sprag's settings.

use std::collections::BTreeMap;

use agent_client_protocol::v1::schema::McpServer as AcpServer;
use sprag_config::{McpServer, McpTransport, Secret};

use crate::error::RequestError;

pub(crate) type Servers = BTreeMap<String, McpServer>;

pub(crate) fn servers_of(servers: Vec<AcpServer>) -> Result<Servers, RequestError> {
    let server_of = |server| match server {
        AcpServer::Stdio(server) => {
            let command = [server.command.to_string_lossy().into_owned()].into_iter().chain(server.args).collect();
            let environment = server.env.into_iter().map(|it| (it.name, Secret::new(it.value))).collect();
            Ok((server.name, McpTransport::Local { command, cwd: None, environment }.into()))
        }
        AcpServer::Http(server) => {
            let headers = server.headers.into_iter().map(|it| (it.name, Secret::new(it.value))).collect();
            Ok((server.name, McpTransport::Remote { url: server.url, headers }.into()))
        }
        AcpServer::Sse(server) => {
            let headers = server.headers.into_iter().map(|it| (it.name, Secret::new(it.value))).collect();
            Ok((server.name, McpTransport::Remote { url: server.url, headers }.into()))
        }
        _ => Err(RequestError::invalid(
            "one of the editor's MCP servers has an unknown transport; set it to stdio or HTTP, or turn it off",
        )),
    };
    servers.into_iter().map(server_of).collect()
}
