//! Where settings come from, and in which order.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sprag_core::Scope;

use crate::folders::{Folders, Project};
use crate::walk::{self, WalkMode};
use crate::{ConfigError, Environment, file};

const OPENCODE_FILES: [&str; 2] = ["opencode.json", "opencode.jsonc"];
pub(crate) const SPRAG_FILES: [&str; 2] = ["sprag.json", "sprag.jsonc"];
pub(crate) const GATE_FILE: &str = ".no-mistakes.yaml";
/// Where an administrator puts OpenCode's settings.
const OPENCODE_MANAGED: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/opencode" } else { "/etc/opencode" };
pub(crate) const CLAUDE_FILES: [&str; 2] = ["settings.json", "settings.local.json"];
pub(crate) const CLAUDE_MANAGED: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };

/// Whether a file supplies settings, agents or commands, in whichever folder it lies.
pub fn supplies_settings(path: &Path) -> bool {
    let is_among = |part: &OsStr, names: &[&str]| names.iter().any(|name| part.eq_ignore_ascii_case(name));
    let names = [SPRAG_FILES, OPENCODE_FILES, [".sprag", ".opencode"], [GATE_FILE, ".mcp.json"]].concat();
    let mut pairs = path.iter().zip(path.iter().skip(1));
    path.iter().any(|part| is_among(part, &names))
        || pairs.any(|(folder, name)| {
            is_among(folder, &[".claude"]) && (is_among(name, &CLAUDE_FILES) || is_among(name, &["agents", "commands"]))
                || is_among(folder, &[".codex"]) && is_among(name, &["config.toml"])
                || is_among(folder, &[".config"]) && is_among(name, &["sprag", "opencode"])
        })
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    /// Claude Code's settings, whose keys are not Sprag's. Nothing is substituted in them.
    Claude,
    /// `.mcp.json` and nonoka's file, in which `${NAME}` is filled in.
    McpJson,
    /// Unknown keys cause no warning, since OpenCode may use them.
    OpenCode,
    /// Only the value of `permission`.
    Permission,
    /// Front matter, the gate's file or Codex's, turned into JSON. Nothing is substituted in it.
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
    /// `None` if it is the user's.
    pub project: Option<Project>,
}

/// Another agent whose files are read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Product {
    ClaudeCode,
    Codex,
}

pub(crate) enum Layer {
    Source(Source),
    /// Holds folders such as `agents` and `commands`.
    Folder(PathBuf, Option<Project>),
    /// Another program's folder, for its skills. `.agents` belongs to no one product.
    Skills(PathBuf, Option<Project>, Option<Product>),
    /// A `.claude` folder, for its agents and commands.
    Claude(PathBuf, Option<Project>),
    /// A file that lists MCP servers. It is not read until it is known to be switched on.
    /// The only one of Claude Code's that is the user's is `~/.claude.json`.
    Servers(PathBuf, Option<Project>, Product),
}

impl Layer {
    pub(crate) fn project(&self) -> Option<&Project> {
        let (Self::Source(Source { project, .. })
        | Self::Folder(_, project)
        | Self::Skills(_, project, _)
        | Self::Claude(_, project)
        | Self::Servers(_, project, _)) = self;
        project.as_ref()
    }

    pub(crate) fn product(&self) -> Option<Product> {
        match self {
            Self::Source(_) | Self::Folder(..) => None,
            Self::Skills(.., product) => *product,
            Self::Claude(..) => Some(Product::ClaudeCode),
            Self::Servers(.., product) => Some(*product),
        }
    }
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
    let folders = Folders::down_to(directory, env)?;
    let dirs: Vec<_> = folders.all.iter().map(|folder| (folder.clone(), folders.project(folder))).collect();
    LayerFinder { directory, env, layers: Vec::new() }.all(&dirs, warnings)
}

/// The layers that no project can supply.
pub(crate) fn of_user(env: &Environment, warnings: &mut Vec<String>) -> Result<Layers, ConfigError> {
    LayerFinder { directory: ".".as_ref(), env, layers: Vec::new() }.all(&[], warnings)
}

/// The user's layers that are in Sprag's own format.
pub(crate) fn sprag_layers_of_user(env: &Environment) -> Result<Vec<Layer>, ConfigError> {
    let mut finder = LayerFinder { directory: ".".as_ref(), env, layers: Vec::new() };
    finder.sprag(&[])?;
    Ok(finder.layers)
}

/// A folder, and the project that it belongs to unless it is the user's.
type SettingsDir = (PathBuf, Option<Project>);

fn user_dir(folder: impl Into<PathBuf>) -> SettingsDir {
    (folder.into(), None)
}

fn subdir((folder, project): &SettingsDir, name: &str) -> SettingsDir {
    (folder.join(name), project.clone())
}

struct LayerFinder<'a> {
    directory: &'a Path,
    env: &'a Environment,
    layers: Vec<Layer>,
}

impl LayerFinder<'_> {
    fn all(mut self, dirs: &[SettingsDir], warnings: &mut Vec<String>) -> Result<Layers, ConfigError> {
        self.claude(dirs)?;
        self.opencode(dirs, warnings)?;
        self.sprag(dirs)?;
        self.unmark_user_files();
        Ok(Layers(self.layers.into()))
    }

    fn claude(&mut self, dirs: &[SettingsDir]) -> Result<(), ConfigError> {
        let own = self.env.claude_config_dir();
        let others = dirs.iter().map(|dir| subdir(dir, ".claude")).filter(|(it, _)| Some(it) != own.as_ref());
        self.files(own.clone().map(user_dir).into_iter().chain(others), &CLAUDE_FILES, Format::Claude)?;
        self.files([user_dir(CLAUDE_MANAGED)], &["managed-settings.json"], Format::Claude)?;
        let more = walk::files(&Path::new(CLAUDE_MANAGED).join("managed-settings.d"), WalkMode::Depth(1))?;
        let mut more = more.iter().filter(|path| path.extension().is_some_and(|it| it == "json"));
        more.try_for_each(|path| self.file(path, Format::Claude, None))
    }

    /// Claude Code's and Codex's folders and lists of servers, which rank below all of Sprag's and OpenCode's.
    fn other_agents<'d>(&mut self, dirs: impl Iterator<Item = &'d SettingsDir>) {
        let moved = [("CODEX_HOME", Product::Codex), ("CLAUDE_CONFIG_DIR", Product::ClaudeCode)];
        let moved =
            moved.map(|(variable, product)| self.env.get(variable).map(|folder| (user_dir(folder), Some(product))));
        let mut folders: Vec<_> = moved.into_iter().flatten().collect();
        for dir in dirs {
            let usual = [(".codex", Some(Product::Codex)), (".claude", Some(Product::ClaudeCode)), (".agents", None)];
            for (name, product) in usual {
                let is_moved = dir.1.is_none() && name == ".codex" && self.env.get("CODEX_HOME").is_some();
                let folder = subdir(dir, name);
                if !is_moved && folders.iter().all(|((known, _), _)| *known != folder.0) {
                    folders.push((folder, product));
                }
            }
            if dir.1.is_some() {
                self.server_list(subdir(dir, ".mcp.json"), Product::ClaudeCode);
            }
        }
        for (dir, product) in folders.into_iter().filter(|((folder, _), _)| folder.is_dir()) {
            match product {
                Some(Product::ClaudeCode) => self.layers.push(Layer::Claude(dir.0.clone(), dir.1.clone())),
                Some(Product::Codex) => self.server_list(subdir(&dir, "config.toml"), Product::Codex),
                None => {}
            }
            self.layers.push(Layer::Skills(dir.0, dir.1, product));
        }
        if let Some(path) = self.env.claude_state_file() {
            self.server_list(user_dir(path), Product::ClaudeCode);
        }
    }

    fn server_list(&mut self, (path, project): SettingsDir, product: Product) {
        if path.exists() {
            self.layers.push(Layer::Servers(path, project, product));
        }
    }

    fn opencode(&mut self, dirs: &[SettingsDir], warnings: &mut Vec<String>) -> Result<(), ConfigError> {
        let (env, format) = (self.env, Format::OpenCode);
        let dirs = if env.is_on("OPENCODE_DISABLE_PROJECT_CONFIG") { &[] } else { dirs };
        let home = env.home().filter(|home| !dirs.iter().any(|(folder, _)| folder == home)).map(user_dir);
        let own = env.opencode_config_dir().map(user_dir);

        self.other_agents(home.iter().chain(dirs));
        self.files(own.clone(), &["config.json"], format)?;
        self.files(own.clone(), &OPENCODE_FILES, format)?;
        match self.named_file("OPENCODE_CONFIG", format) {
            // OpenCode starts without it too.
            Err(error) if error.is_missing_file() => warnings.push(format!("OPENCODE_CONFIG is ignored: {error}")),
            outcome => outcome?,
        }
        self.files(dirs.to_vec(), &OPENCODE_FILES, format)?;
        self.folders(own);
        // Among `.opencode` folders, the outermost wins.
        let hidden = dirs.iter().rev().chain(&home).map(|dir| subdir(dir, ".opencode"));
        for dir in hidden.chain(env.get("OPENCODE_CONFIG_DIR").map(user_dir)) {
            self.files([dir.clone()], &OPENCODE_FILES, format)?;
            self.folders([dir]);
        }
        self.variable("OPENCODE_CONFIG_CONTENT", format);
        self.files([user_dir(OPENCODE_MANAGED)], &OPENCODE_FILES, format)?;
        self.variable("OPENCODE_PERMISSION", Format::Permission);
        Ok(())
    }

    fn sprag(&mut self, dirs: &[SettingsDir]) -> Result<(), ConfigError> {
        let own = self.env.config_dir().map(user_dir);
        self.files(own.clone(), &SPRAG_FILES, Format::Sprag(Scope::Global))?;
        self.folders(own);
        self.named_file("SPRAG_CONFIG", Format::Sprag(Scope::Global))
            .map_err(|error| ConfigError::Unusable { location: "SPRAG_CONFIG".into(), cause: error.into() })?;
        self.files(dirs.to_vec(), &SPRAG_FILES, Format::Sprag(Scope::Project))?;
        self.folders(dirs.iter().map(|dir| subdir(dir, ".sprag")));
        self.variable("SPRAG_CONFIG_CONTENT", Format::Sprag(Scope::Session));
        Ok(())
    }

    /// Treats the user's own files as the user's even where they also lie in the project, as in a repository of dotfiles.
    fn unmark_user_files(&mut self) {
        if !self.layers.iter().any(|layer| matches!(layer, Layer::Source(Source { project: Some(_), .. }))) {
            return;
        }
        let real_path = |layer: &Layer| match layer {
            Layer::Source(Source { name, project: None, .. }) => Path::new(name).canonicalize().ok(),
            _ => None,
        };
        let user_files: Vec<_> = self.layers.iter().filter_map(real_path).collect();
        for layer in &mut self.layers {
            if let Layer::Source(source) = layer
                && user_files.iter().any(|path| path == Path::new(&source.name))
            {
                source.project = None;
            }
        }
    }

    fn folders(&mut self, dirs: impl IntoIterator<Item = SettingsDir>) {
        let existing = dirs.into_iter().filter(|(folder, _)| folder.is_dir());
        self.layers.extend(existing.map(|(folder, project)| Layer::Folder(folder, project)));
    }

    /// Adds each of `names` that exists in each of `dirs`.
    fn files(
        &mut self,
        dirs: impl IntoIterator<Item = SettingsDir>,
        names: &[&str],
        format: Format,
    ) -> Result<(), ConfigError> {
        for (folder, project) in dirs {
            for name in names {
                match self.file(&folder.join(name), format, project.as_ref()) {
                    Err(error) if error.is_missing_file() => {}
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    fn named_file(&mut self, variable: &str, format: Format) -> Result<(), ConfigError> {
        self.env.get(variable).map_or(Ok(()), |path| self.file(self.env.expand_home(path).as_ref(), format, None))
    }

    fn file(&mut self, path: &Path, format: Format, project: Option<&Project>) -> Result<(), ConfigError> {
        let text = file::read_text(path).map_err(ConfigError::unreadable(path))?;
        let (name, folder) = (path.display().to_string(), path.parent().unwrap_or(self.directory).into());
        self.layers.push(Layer::Source(Source { name, text, folder, format, project: project.cloned() }));
        Ok(())
    }

    fn variable(&mut self, name: &str, format: Format) {
        if let Some(text) = self.env.get(name) {
            let (name, text, folder) = (name.into(), file::clean(text), self.directory.into());
            self.layers.push(Layer::Source(Source { name, text, folder, format, project: None }));
        }
    }
}
