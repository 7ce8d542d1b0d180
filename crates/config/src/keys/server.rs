//! `server`: the bearer tokens, and the web pages that are admitted.

use std::collections::{BTreeMap, HashMap};

use crate::field::Field;
use crate::{ConfigError, Origin, Secret, origin};

/// More are refused.
const MAX_TOKENS: usize = 1000;

/// Each token by its name, with the place where it was written.
#[derive(Default)]
pub(super) struct Tokens(BTreeMap<String, (Secret, String)>);

#[derive(Default)]
pub(super) struct Server {
    pub(super) tokens: Tokens,
    pub(super) origins: Vec<Origin>,
}

pub(super) fn merge(server: &mut Server, field: &Field) -> Result<(), ConfigError> {
    if field.source.project.is_some() {
        field
            .warn("a project cannot add tokens or origins, so this is ignored; write it in ~/.config/sprag/sprag.json");
        return Ok(());
    }
    field.merge_keys(server, &[("tokens", |server, field| server.tokens.merge(field)), ("cors", Server::merge_origins)])
}

/// Of OpenCode's `server`, only the user's `cors` is read. Returns whether that was all.
pub(super) fn merge_opencodes(server: &mut Server, field: &Field) -> Result<bool, ConfigError> {
    let Some(origins) = field.get("cors").filter(|_| field.source.project.is_none()) else { return Ok(false) };
    server.merge_origins(&origins)?;
    Ok(field.properties()?.count() == 1)
}

impl Server {
    /// A mistake admits no page, so it need not stop anything.
    fn merge_origins(&mut self, origins: &Field) -> Result<(), ConfigError> {
        self.origins.clear();
        let listed = origins.list(|entry| Ok(entry.parse(origin::WANTED, |text| text.parse().ok())));
        for origin in listed.unwrap_or_else(|mistake| vec![Err(mistake)]) {
            origins.tolerate(origin.map(|origin| self.origins.push(origin)));
        }
        Ok(())
    }
}

impl Tokens {
    fn merge(&mut self, tokens: &Field) -> Result<(), ConfigError> {
        for (name, field) in tokens.entries()? {
            let token = field.secret()?.filter(|token| token.expose().bytes().all(|byte| byte.is_ascii_graphic()));
            let token = token.ok_or_else(|| field.expected("a token that is not empty, in ASCII without spaces"))?;
            if name.is_empty() {
                return Err(field.mistake("a token needs a name, as in \"ci\": \"{env:CI_TOKEN}\""));
            }
            self.0.insert(name, (token, field.location()));
            if self.0.len() > MAX_TOKENS {
                return Err(tokens.mistake(format!("there are more than {MAX_TOKENS} tokens; remove some")));
            }
        }
        Ok(())
    }

    /// A token decides whose sessions a caller sees, so two names cannot share one.
    pub(super) fn distinct(self) -> Result<BTreeMap<String, Secret>, ConfigError> {
        let mut names = HashMap::new();
        for (name, (token, location)) in &self.0 {
            if let Some(other) = names.insert(token.expose(), name) {
                let problem = format!("is the same token as {other:?}; give each name its own");
                return Err(ConfigError::Mistake { location: location.clone(), problem });
            }
        }
        Ok(self.0.into_iter().map(|(name, (token, _))| (name, token)).collect())
    }
}
