//! Finds the credentials in a server's settings.

use std::path::Path;

use sprag_config::{McpServer, McpTransport, Secret};

pub fn secrets_of(server: &McpServer) -> Vec<Secret> {
    let values: Vec<(&str, &str)> = match &server.transport {
        McpTransport::Local { command, environment, .. } => {
            let arguments = command.windows(2).map(|pair| named(&pair[0], &pair[1]));
            environment.iter().map(|(name, value)| (&**name, value.expose())).chain(arguments).collect()
        }
        McpTransport::Remote { url, headers } => {
            headers.iter().map(|(name, value)| (&**name, value.expose())).chain([("", &**url)]).collect()
        }
    };
    // Hiding the path in `--credentials FILE` would garble results.
    let found = values.into_iter().filter(|(_, value)| !Path::new(value).exists());
    let client_secret = server.oauth.iter().filter_map(|oauth| oauth.client_secret.clone());
    found.flat_map(|(name, value)| Secret::all_in(name, value)).chain(client_secret).collect()
}

/// A program's argument as a name, which may be empty, and a value.
fn named<'a>(before: &'a str, word: &'a str) -> (&'a str, &'a str) {
    let (option, value) = match word.strip_prefix("--").and_then(|option| option.split_once('=')) {
        Some(joined) => joined,
        None if word.starts_with('-') => ("", word),
        None if before == "-H" => ("header", word),
        None => (before.strip_prefix("--").filter(|option| !option.contains('=')).unwrap_or(""), word),
    };
    // A bridge to a remote server, such as `mcp-remote`, takes whole headers.
    let header = value.split_once(':').filter(|_| option == "header");
    header.map_or((option, value), |(name, value)| (name, value.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(words: &[&str]) -> Vec<String> {
        let command = ["program"].iter().chain(words).map(|word| word.to_string()).collect();
        let server = McpTransport::Local { command, cwd: None, environment: Default::default() }.into();
        secrets_of(&server).iter().map(|secret| secret.expose().into()).collect()
    }

    #[test]
    fn a_secret_is_found_wherever_a_command_has_it() {
        const KEY: &str = "k3y0f7he5erver9a1b2c";
        for words in [
            &["--api-key", "KEY"][..],
            &["--api-key=KEY"],
            &["run", "-e", "GITHUB_TOKEN=KEY", "image"],
            &["--env=GITHUB_TOKEN=KEY"],
            &["--header", "Authorization: Bearer KEY"],
            &["-H", "X-Api-Key:KEY"],
            &["--config", r#"{"headers": {"Authorization": "Bearer KEY"}}"#],
            &["Server=db;User Id=sa;Password=KEY"],
            &["postgres://me:KEY@db/x"],
            &["https://KEY@a.test/mcp"],
            &["http://a.test:{env:PORT}/mcp?api_key=KEY"],
        ] {
            let words: Vec<_> = words.iter().map(|word| word.replace("KEY", KEY)).collect();
            assert_eq!(found(&Vec::from_iter(words.iter().map(String::as_str))), [KEY], "{words:?}");
        }
        let plain = "-e GITHUB_TOKEN mcp/secrets:latest --credentials ~/key.json --use-token true --token {env:T} \
            --header Authorization:${AUTH} https://me:{env:WORD}@a.test";
        assert_eq!(found(&Vec::from_iter(plain.split(' '))), [""; 0]);
    }
}
