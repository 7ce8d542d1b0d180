//! Adds the MCP servers of Claude Code and Codex to Sprag's own.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use crate::claude::servers::ServerLists;
use crate::field::Field;
use crate::folders::Project;
use crate::keys::mcp::MAX_SERVERS;
use crate::sources::{Format, Layer, Product, Source};
use crate::trust::part::Reason;
use crate::trust::parts::Parts;
use crate::{ConfigError, Environment, Settings, claude, codex, file, jsonc};

pub(crate) struct ServerLoader<'a> {
    pub settings: &'a mut Settings,
    pub parts: &'a mut Parts,
    pub lists: ServerLists,
    /// Codex switches skills off in the same file.
    pub disabled_skills: Vec<PathBuf>,
}

impl ServerLoader<'_> {
    /// A file or an entry with a mistake starts no server, so leaving it out lifts no restriction.
    pub(crate) fn load(&mut self, layers: &[&Layer], env: &Environment) -> Result<(), ConfigError> {
        // The first to use a name keeps it: the user's files, then the project's from the innermost.
        let (users, projects): (Vec<&Layer>, Vec<_>) = layers.iter().rev().partition(|it| it.project().is_none());
        for layer in users.into_iter().chain(projects) {
            let Layer::Servers(path, project, product) = layer else { continue };
            match self.file(path, project.as_ref(), *product, env) {
                Err(error) if error.is_shortage() => return Err(error),
                Err(error) => self.settings.warnings.push(format!("{error} (its MCP servers are left out)")),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    fn file(
        &mut self,
        path: &Path,
        project: Option<&Project>,
        product: Product,
        env: &Environment,
    ) -> Result<(), ConfigError> {
        if product == Product::ClaudeCode && project.is_none() {
            let state = claude::state::read(path, &self.parts.directory, env)?;
            self.lists.denied.extend(state.disabled);
            self.lists.declined.extend(state.declined);
            return state.sources.iter().try_for_each(|source| self.source(source, product, env));
        }
        self.parts.add_if_outside(project, path);
        self.source(&read(path, project, product)?, product, env)
    }

    fn source(&mut self, source: &Source, product: Product, env: &Environment) -> Result<(), ConfigError> {
        let Some(node) = jsonc::parse(&source.name, &source.text)? else { return Ok(()) };
        let env =
            self.settings.with_variables(env).with("CLAUDE_PROJECT_DIR", &self.parts.workspace.root.to_string_lossy());
        let warnings = RefCell::default();
        let root = Field::root(&node, source, &env, &warnings);
        let key = match product {
            Product::ClaudeCode => "mcpServers",
            Product::Codex => {
                self.disabled_skills.extend(codex::disabled_skills(&root));
                "mcp_servers"
            }
        };
        let Some(servers) = root.get(key) else { return Ok(()) };
        for (name, entry) in servers.properties()? {
            match self.server(name, &entry, product) {
                Ok(None) => {}
                Ok(Some(why)) => self.settings.unused.push(entry.mistake(why).to_string()),
                Err(mistake) => self.settings.warnings.push(format!("{mistake}. Until then this server is left out")),
            }
            if self.settings.mcp_names.len() > MAX_SERVERS {
                self.settings.mcp.remove(name);
                return Err(servers.mistake(format!("there are more than {MAX_SERVERS} servers; remove some")));
            }
        }
        Ok(())
    }

    /// Returns why the server is not used, if it is not.
    fn server(&mut self, name: &str, entry: &Field, product: Product) -> Result<Option<&'static str>, ConfigError> {
        let is_new = self.settings.mcp_names.insert(name.into());
        let written = entry.as_written();
        if written["enabled"] == false || written["disabled"] == true {
            return Ok(Some("it is switched off"));
        }
        if !is_new {
            return Ok(Some("a server of this name is set up elsewhere, and that entry wins"));
        }
        let server = match product {
            Product::ClaudeCode if !self.lists.allow(name, entry.source.project.is_some()) => {
                return Ok(Some("Claude Code's settings switch it off"));
            }
            Product::ClaudeCode => claude::servers::server(entry)?,
            Product::Codex => Some(codex::server(entry)?),
        };
        let Some(server) = server else { return Ok(Some("Sprag speaks only stdio and HTTP")) };
        let asked = codex::approval_rules(name, entry);
        self.settings.safeguards.restrictions.extend((!asked.is_empty()).then_some(asked));
        self.settings.mcp.insert(name.into(), server);
        self.parts.add_field(entry, Reason::Server);
        Ok(None)
    }
}

pub(crate) fn read(path: &Path, project: Option<&Project>, product: Product) -> Result<Source, ConfigError> {
    let (name, text) = (path.display().to_string(), file::read_text(path).map_err(ConfigError::unreadable(path))?);
    let (text, format) = match product {
        Product::ClaudeCode => (text, Format::McpJson),
        Product::Codex => (codex::to_json(&name, &text)?, Format::Yaml),
    };
    Ok(Source { name, text, folder: path.with_file_name(""), format, project: project.cloned() })
}
