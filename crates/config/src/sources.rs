//! Where settings come from, and in which order.

use std::path::{Path, PathBuf};

use sprag_core::Scope;

use crate::{ConfigError, Environment, file, folders};

const OPENCODE_FILES: [&str; 2] = ["opencode.json", "opencode.jsonc"];
const SPRAG_FILES: [&str; 2] = ["sprag.json", "sprag.jsonc"];
/// Where an administrator puts OpenCode's settings.
const OPENCODE_MANAGED: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/opencode" } else { "/etc/opencode" };

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    /// Keys that Sprag does not know are OpenCode's business.
    OpenCode,
    /// Only the value of `permission`.
    Permission,
    /// With the scope of the rules that name none.
    Sprag(Scope),
}

pub(crate) struct Source {
    /// The file's path, or the variable's name.
    pub name: String,
    pub text: String,
    /// What a relative `{file:PATH}` starts from.
    pub folder: PathBuf,
    pub format: Format,
}

/// The sources that exist, weakest first.
pub(crate) fn find(
    directory: &Path,
    env: &Environment,
    warnings: &mut Vec<String>,
) -> Result<Vec<Source>, ConfigError> {
    let folders = folders::down_to(directory)?;
    let mut chain = Chain { directory, env, sources: Vec::new() };
    chain.opencode(&folders, warnings)?;
    chain.sprag(&folders)?;
    Ok(chain.sources)
}

struct Chain<'a> {
    directory: &'a Path,
    env: &'a Environment,
    sources: Vec<Source>,
}

impl Chain<'_> {
    fn opencode(&mut self, folders: &[PathBuf], warnings: &mut Vec<String>) -> Result<(), ConfigError> {
        let (env, format) = (self.env, Format::OpenCode);
        let skip_project = matches!(env.get("OPENCODE_DISABLE_PROJECT_CONFIG"), Some("1" | "true"));
        let folders = if skip_project { &[] } else { folders };

        self.files(env.opencode_config_dir(), &["config.json"], format)?;
        self.files(env.opencode_config_dir(), &OPENCODE_FILES, format)?;
        match self.named_file("OPENCODE_CONFIG", format) {
            // OpenCode starts without it too.
            Err(error) if error.is_missing_file() => warnings.push(format!("OPENCODE_CONFIG is ignored: {error}")),
            outcome => outcome?,
        }
        self.files(folders, &OPENCODE_FILES, format)?;
        // Among `.opencode` folders, the outermost wins.
        let home = env.home().filter(|home| !folders.iter().any(|folder| folder == home));
        let hidden = folders.iter().rev().map(PathBuf::as_path).chain(home).map(|folder| folder.join(".opencode"));
        self.files(hidden, &OPENCODE_FILES, format)?;
        self.files(env.get("OPENCODE_CONFIG_DIR"), &OPENCODE_FILES, format)?;
        self.variable("OPENCODE_CONFIG_CONTENT", format);
        self.files([OPENCODE_MANAGED], &OPENCODE_FILES, format)?;
        self.variable("OPENCODE_PERMISSION", Format::Permission);
        Ok(())
    }

    fn sprag(&mut self, folders: &[PathBuf]) -> Result<(), ConfigError> {
        self.files(self.env.config_dir(), &SPRAG_FILES, Format::Sprag(Scope::Global))?;
        self.named_file("SPRAG_CONFIG", Format::Sprag(Scope::Global))
            .map_err(|error| ConfigError::Mistake { place: "SPRAG_CONFIG".into(), problem: error.to_string() })?;
        self.files(folders, &SPRAG_FILES, Format::Sprag(Scope::Project))?;
        self.variable("SPRAG_CONFIG_CONTENT", Format::Sprag(Scope::Session));
        Ok(())
    }

    /// Adds each of `names` that exists in each of `folders`.
    fn files(
        &mut self,
        folders: impl IntoIterator<Item: AsRef<Path>>,
        names: &[&str],
        format: Format,
    ) -> Result<(), ConfigError> {
        for folder in folders {
            for name in names {
                match self.file(&folder.as_ref().join(name), format) {
                    Err(error) if error.is_missing_file() => {}
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    fn named_file(&mut self, variable: &str, format: Format) -> Result<(), ConfigError> {
        self.env.get(variable).map_or(Ok(()), |path| self.file(self.env.expand_home(path).as_ref(), format))
    }

    fn file(&mut self, path: &Path, format: Format) -> Result<(), ConfigError> {
        let text = file::read_text(path).map_err(ConfigError::unreadable(path))?;
        let folder = path.parent().unwrap_or(self.directory).into();
        self.sources.push(Source { name: path.display().to_string(), text, folder, format });
        Ok(())
    }

    fn variable(&mut self, name: &str, format: Format) {
        if let Some(text) = self.env.get(name) {
            let (name, text, folder) = (name.into(), file::clean(text), self.directory.into());
            self.sources.push(Source { name, text, folder, format });
        }
    }
}
