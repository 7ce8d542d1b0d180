//! Where settings come from, and in which order.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sprag_core::Scope;

use crate::{ConfigError, Environment, file, folders};

const OPENCODE_FILES: [&str; 2] = ["opencode.json", "opencode.jsonc"];
pub(crate) const SPRAG_FILES: [&str; 2] = ["sprag.json", "sprag.jsonc"];
/// Where an administrator puts OpenCode's settings.
const OPENCODE_MANAGED: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/opencode" } else { "/etc/opencode" };

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    /// Keys that Sprag does not know are OpenCode's business.
    OpenCode,
    /// Only the value of `permission`.
    Permission,
    /// Front matter or the gate's file, turned into JSON. Nothing is substituted in it.
    Yaml,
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

pub(crate) enum Layer {
    Source(Source),
    /// Holds folders such as `agents` and `commands`.
    Folder(PathBuf),
    /// Another program's folder, of which only the skills count.
    Skills(PathBuf),
}

/// The sources and folders that settings were read from, weakest first.
#[derive(Clone, Default)]
pub struct Layers(pub(crate) Arc<[Layer]>);

impl Layers {
    /// The path of each file, and the name of each variable, that held settings.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|layer| if let Layer::Source(source) = layer { Some(&*source.name) } else { None })
    }
}

/// A source's text may hold keys.
impl fmt::Debug for Layers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Layers(..)")
    }
}

/// The layers that exist, weakest first.
pub(crate) fn find(directory: &Path, env: &Environment, warnings: &mut Vec<String>) -> Result<Layers, ConfigError> {
    let directory = env.project_dir(directory);
    let folders = folders::down_to(directory)?;
    let mut chain = Chain { directory, env, layers: Vec::new() };
    chain.opencode(&folders, warnings)?;
    chain.sprag(&folders)?;
    Ok(Layers(chain.layers.into()))
}

/// The layers of Sprag's that no project can supply.
pub(crate) fn of_user(env: &Environment) -> Result<Vec<Layer>, ConfigError> {
    let mut chain = Chain { directory: ".".as_ref(), env, layers: Vec::new() };
    chain.sprag(&[])?;
    Ok(chain.layers)
}

struct Chain<'a> {
    directory: &'a Path,
    env: &'a Environment,
    layers: Vec<Layer>,
}

impl Chain<'_> {
    fn opencode(&mut self, folders: &[PathBuf], warnings: &mut Vec<String>) -> Result<(), ConfigError> {
        let (env, format) = (self.env, Format::OpenCode);
        let folders = if env.is_on("OPENCODE_DISABLE_PROJECT_CONFIG") { &[] } else { folders };
        let home = env.home().filter(|home| !folders.iter().any(|folder| folder == home));

        for folder in home.into_iter().chain(folders.iter().map(PathBuf::as_path)) {
            let shared = [".claude", ".agents"].map(|name| folder.join(name));
            self.layers.extend(shared.into_iter().filter(|folder| folder.is_dir()).map(Layer::Skills));
        }
        self.files(env.opencode_config_dir(), &["config.json"], format)?;
        self.files(env.opencode_config_dir(), &OPENCODE_FILES, format)?;
        match self.named_file("OPENCODE_CONFIG", format) {
            // OpenCode starts without it too.
            Err(error) if error.is_missing_file() => warnings.push(format!("OPENCODE_CONFIG is ignored: {error}")),
            outcome => outcome?,
        }
        self.files(folders, &OPENCODE_FILES, format)?;
        self.folders(env.opencode_config_dir());
        // Among `.opencode` folders, the outermost wins.
        let hidden = folders.iter().rev().map(PathBuf::as_path).chain(home).map(|folder| folder.join(".opencode"));
        for folder in hidden.chain(env.get("OPENCODE_CONFIG_DIR").map(PathBuf::from)) {
            self.files([&folder], &OPENCODE_FILES, format)?;
            self.folders([folder]);
        }
        self.variable("OPENCODE_CONFIG_CONTENT", format);
        self.files([OPENCODE_MANAGED], &OPENCODE_FILES, format)?;
        self.variable("OPENCODE_PERMISSION", Format::Permission);
        Ok(())
    }

    fn sprag(&mut self, folders: &[PathBuf]) -> Result<(), ConfigError> {
        self.files(self.env.config_dir(), &SPRAG_FILES, Format::Sprag(Scope::Global))?;
        self.folders(self.env.config_dir());
        self.named_file("SPRAG_CONFIG", Format::Sprag(Scope::Global))
            .map_err(|error| ConfigError::Mistake { place: "SPRAG_CONFIG".into(), problem: error.to_string() })?;
        self.files(folders, &SPRAG_FILES, Format::Sprag(Scope::Project))?;
        self.folders(folders.iter().map(|folder| folder.join(".sprag")));
        self.variable("SPRAG_CONFIG_CONTENT", Format::Sprag(Scope::Session));
        Ok(())
    }

    fn folders(&mut self, folders: impl IntoIterator<Item = PathBuf>) {
        self.layers.extend(folders.into_iter().filter(|folder| folder.is_dir()).map(Layer::Folder));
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
        self.layers.push(Layer::Source(Source { name: path.display().to_string(), text, folder, format }));
        Ok(())
    }

    fn variable(&mut self, name: &str, format: Format) {
        if let Some(text) = self.env.get(name) {
            let (name, text, folder) = (name.into(), file::clean(text), self.directory.into());
            self.layers.push(Layer::Source(Source { name, text, folder, format }));
        }
    }
}
