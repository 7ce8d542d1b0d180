//! `mcp.NAME.oauth`: how to log in to a remote server, where discovery alone does not tell.

use crate::field::{Field, Key};
use crate::{ConfigError, Secret};

/// OpenCode's port and path, so that a client which was registered for OpenCode works unchanged.
const REGISTERED_PORT: u16 = 19876;
const CALLBACK_PATH: &str = "/mcp/oauth/callback";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct McpOAuth {
    /// Without one, Sprag registers itself.
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    /// Without any, the server chooses.
    pub scopes: Vec<String>,
    /// Port 0 stands for any free one.
    pub redirect_uri: String,
    /// The authorization server's metadata, in place of discovery.
    pub metadata_url: Option<String>,
}

impl Default for McpOAuth {
    fn default() -> Self {
        let redirect_uri = redirect_uri(0);
        Self { client_id: None, client_secret: None, scopes: Vec::new(), redirect_uri, metadata_url: None }
    }
}

impl McpOAuth {
    /// The address for a client that the user registers, unless the settings name another.
    pub fn registered_redirect_uri() -> String {
        redirect_uri(REGISTERED_PORT)
    }

    /// The address that Claude Code registers, for a client that was set up for it.
    pub fn claude_codes_redirect_uri(port: u16) -> String {
        format!("http://localhost:{port}/callback")
    }
}

fn redirect_uri(port: u16) -> String {
    format!("http://127.0.0.1:{port}{CALLBACK_PATH}")
}

#[derive(Default)]
pub(crate) struct OAuthBuilder {
    is_off: bool,
    oauth: McpOAuth,
    port: Option<u16>,
    redirect_uri: Option<String>,
}

const KEYS: &[Key<OAuthBuilder>] = &[
    ("clientId", |it, field| field.optional_text().map(|id| it.oauth.client_id = id)),
    ("clientSecret", |it, field| field.secret().map(|secret| it.oauth.client_secret = secret)),
    ("scope", |it, field| scopes(field).map(|scopes| it.oauth.scopes = scopes)),
    // Claude Code's spelling.
    ("scopes", |it, field| scopes(field).map(|scopes| it.oauth.scopes = scopes)),
    ("callbackPort", |it, field| field.parse("a port", |text| text.parse().ok()).map(|port| it.port = Some(port))),
    ("redirectUri", |it, field| field.optional_text().map(|uri| it.redirect_uri = uri)),
    ("authServerMetadataUrl", |it, field| field.optional_text().map(|url| it.oauth.metadata_url = url)),
];

/// From a list, or from one text with spaces.
pub(crate) fn scopes(field: &Field) -> Result<Vec<String>, ConfigError> {
    let text = if field.is_list() { field.list(Field::text)?.join(" ") } else { field.text()? };
    Ok(text.split_whitespace().map(String::from).collect())
}

impl OAuthBuilder {
    pub(crate) fn merge(&mut self, field: &Field) -> Result<(), ConfigError> {
        if field.is_object() {
            self.is_off = false;
            return field.merge_keys(self, KEYS);
        }
        self.is_off = !field.parse("an object, or false", |text| text.parse::<bool>().ok())?;
        Ok(())
    }

    pub(crate) fn finish(self) -> Option<McpOAuth> {
        let port = self.port.or(self.oauth.client_id.as_ref().map(|_| REGISTERED_PORT));
        self.finish_with(redirect_uri(port.unwrap_or(0)))
    }

    pub(crate) fn finish_for_claude_code(self) -> Option<McpOAuth> {
        let uri = McpOAuth::claude_codes_redirect_uri(self.port.unwrap_or(0));
        self.finish_with(uri)
    }

    fn finish_with(self, usual_uri: String) -> Option<McpOAuth> {
        (!self.is_off).then(|| McpOAuth { redirect_uri: self.redirect_uri.unwrap_or(usual_uri), ..self.oauth })
    }
}
