//! Finds the credentials in a server's settings.

use reqwest::Url;
use sprag_config::{McpServer, McpTransport, Secret};

/// Variables also hold paths and the like, and hiding those would garble results. So the name decides.
pub fn secrets_of(server: &McpServer) -> Vec<Secret> {
    let mut found = Vec::from_iter(server.oauth.iter().filter_map(|oauth| oauth.client_secret.clone()));
    match &server.transport {
        McpTransport::Local { command, environment, .. } => {
            environment.iter().for_each(|(name, value)| add_secrets(name, value.expose(), &mut found));
            for (before, word) in command.iter().zip(command.iter().skip(1)) {
                match word.strip_prefix("--").and_then(|option| option.split_once('=')) {
                    Some((name, value)) => add_secrets(name, value, &mut found),
                    None if word.starts_with('-') => {}
                    None => add_secrets(
                        before.strip_prefix("--").filter(|it| !it.contains('=')).unwrap_or(""),
                        word,
                        &mut found,
                    ),
                }
            }
        }
        McpTransport::Remote { url, headers } => {
            add_secrets("url", url, &mut found);
            headers.iter().for_each(|(name, value)| add_secrets(name, value.expose(), &mut found));
        }
    }
    found
}

fn add_secrets(name: &str, value: &str, found: &mut Vec<Secret>) {
    if let Some(url) = Url::parse(value).ok().filter(Url::has_host) {
        found.extend(url.password().map(Secret::new));
        found.extend(
            url.query_pairs().filter(|(name, _)| Secret::is_suggested_by(name)).map(|(_, value)| Secret::new(value)),
        );
    } else if Secret::is_suggested_by(name) && !std::path::Path::new(value).exists() {
        // A token is as secret without the scheme before it.
        found.extend(value.split_whitespace().map(Secret::new));
    }
}
