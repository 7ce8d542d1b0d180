//! Which servers are installed, and which files they serve. Nothing here starts a process.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use sprag_config::{ProgramSettings, Programs, merge_options};

use crate::typescript;

struct BuiltIn {
    /// OpenCode's name for it.
    name: &'static str,
    command: &'static [&'static str],
    extensions: &'static [&'static str],
    /// Files that mark a project's root, for a server that does not look for them in subfolders.
    markers: &'static [&'static str],
    initialization: &'static str,
}

const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "rust",
        command: &["rust-analyzer"],
        extensions: &[".rs"],
        markers: &["Cargo.toml"],
        // The errors of `cargo check` outlast the text that they are about, and its lock holds up the model's builds.
        initialization: r#"{"checkOnSave": false}"#,
    },
    BuiltIn {
        name: "pyright",
        command: &["pyright-langserver", "--stdio"],
        extensions: &[".py", ".pyi"],
        markers: &["pyrightconfig.json", "pyproject.toml"],
        initialization: "{}",
    },
    BuiltIn {
        name: "typescript",
        command: &[typescript::WRAPPER, "--stdio"],
        extensions: &[".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs"],
        markers: &["package.json"],
        // It would download type packages, and answer from a server that knows one file while the project loads.
        // The wrapper and `tsc` spell the first option differently.
        initialization: r#"{"disableAutomaticTypingAcquisition": true, "disableAutomaticTypeAcquisition": true,
            "tsserver": {"useSyntaxServer": "never"}}"#,
    },
    BuiltIn {
        name: "gopls",
        command: &["gopls"],
        extensions: &[".go"],
        markers: &["go.work", "go.mod"],
        initialization: "{}",
    },
    BuiltIn {
        name: "clangd",
        // The index would be written into the project.
        command: &["clangd", NO_INDEX],
        extensions: &[".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"],
        markers: &[],
        initialization: "{}",
    },
];

const NO_INDEX: &str = "--background-index=false";

/// Keeps toolchain managers from fetching the version that a project asks for.
const NO_DOWNLOADS: [(&str, &str); 2] = [("RUSTUP_AUTO_INSTALL", "0"), ("GOTOOLCHAIN", "local")];

/// How to start a server. Equal launches share one process. It has no `Debug`, because `env` may hold secrets.
#[derive(Clone, PartialEq)]
pub struct Launch {
    pub name: String,
    /// As it is written in the settings.
    pub command: Vec<String>,
    /// What runs the command inside a sandbox, if anything does.
    pub wrapper: Vec<OsString>,
    pub(crate) program: PathBuf,
    pub(crate) root: PathBuf,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) initialization: Map<String, Value>,
}

impl Launch {
    /// Why the server does not know all of the project that `file` is in, if that can be told from outside.
    pub(crate) fn blind_spot(&self, file: &Path) -> Option<&'static str> {
        let has = |names: &[&str]| file.ancestors().any(|folder| names.iter().any(|name| folder.join(name).exists()));
        let has_index = || {
            self.command.iter().all(|word| word != NO_INDEX)
                && has(&["compile_commands.json", "build/compile_commands.json"])
        };
        match &*self.name {
            "clangd" if !has_index() => {
                Some("clangd has no index, and knows only the files that it has opened and their headers")
            }
            "typescript" if !has(&["tsconfig.json", "jsconfig.json"]) => {
                Some("without a tsconfig.json, the server knows only the files that it has opened and their imports")
            }
            _ => None,
        }
    }
}

pub struct Catalog<'a> {
    pub settings: &'a Programs,
    pub workspace: &'a Path,
    /// The whole environment of commands.
    pub env: Vec<(String, String)>,
}

impl Catalog<'_> {
    /// Every installed server, whatever files the workspace has.
    pub fn installed(&self) -> impl Iterator<Item = Launch> {
        self.entries().filter_map(|entry| self.launch(entry, self.workspace))
    }

    /// The installed servers for a file in the workspace. If none is meant for its kind, the disk is not touched.
    pub fn serving(&self, file: &Path) -> impl Iterator<Item = Launch> {
        self.entries().filter(|entry| entry.serves(file)).filter_map(|entry| self.launch(entry, file))
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let named = &self.settings.named;
        let built_in = BUILT_IN.iter().map(|it| Entry { name: it.name, built_in: Some(it), own: named.get(it.name) });
        let others = named.iter().filter(|(name, _)| BUILT_IN.iter().all(|it| it.name != *name));
        let others = others.map(|(name, own)| Entry { name, built_in: None, own: Some(own) });
        built_in.chain(others).filter(|entry| !self.settings.off && !entry.own.is_some_and(|own| own.disabled))
    }

    fn launch(&self, Entry { name, built_in, own }: Entry, file: &Path) -> Option<Launch> {
        let own = own.cloned().unwrap_or_default();
        let no_downloads = NO_DOWNLOADS.map(|(name, value)| (name.into(), value.into()));
        let env: Vec<_> = self.env.iter().cloned().chain(no_downloads).chain(own.env).collect();
        let mut initialization = built_in.map_or_else(Map::new, |built_in| {
            serde_json::from_str(built_in.initialization).expect("the options above are JSON")
        });
        merge_options(&mut initialization, own.initialization);
        let markers = built_in.map_or(&[][..], |built_in| built_in.markers);
        let folders = file.ancestors().take_while(|folder| folder.starts_with(self.workspace));
        // The outermost, so that the members of one project share a server.
        let root = folders.filter(|folder| markers.iter().any(|marker| folder.join(marker).exists())).last();
        let root = root.unwrap_or(self.workspace);
        let command = match built_in.filter(|_| own.command.is_empty()) {
            Some(BuiltIn { name: "typescript", .. })
                if let Some(tsc) = typescript::tsc_for(root, self.workspace, |name| self.find_program(name, &env)) =>
            {
                vec![tsc, "--lsp".into(), "--stdio".into()]
            }
            Some(built_in) => built_in.command.iter().map(|&word| word.into()).collect(),
            None => own.command,
        };
        let (program, root) = (self.find_program(command.first()?, &env)?, root.into());
        Some(Launch { name: name.into(), command, wrapper: Vec::new(), program, root, env, initialization })
    }

    /// Relative entries of `PATH` are passed over: the workspace must not get to choose the program.
    fn find_program(&self, name: &str, env: &[(String, String)]) -> Option<PathBuf> {
        let is_usable = |path: &PathBuf| {
            fs::metadata(path).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0) && !is_bare_proxy(path, env)
        };
        if name.contains('/') {
            return Some(self.workspace.join(name)).filter(is_usable);
        }
        let folders = variable(env, "PATH")?.split(':').filter(|folder| folder.starts_with('/'));
        folders.map(|folder| Path::new(folder).join(name)).find(is_usable)
    }
}

/// A server that is built in, configured, or both.
struct Entry<'a> {
    name: &'a str,
    built_in: Option<&'static BuiltIn>,
    own: Option<&'a ProgramSettings>,
}

impl Entry<'_> {
    fn serves(&self, file: &Path) -> bool {
        match (self.own.filter(|own| !own.extensions.is_empty()), self.built_in) {
            (Some(own), _) => own.is_for(file),
            (None, Some(built_in)) => built_in.extensions.iter().any(|it| file.to_string_lossy().ends_with(it)),
            (None, None) => false,
        }
    }
}

/// Rustup links `rust-analyzer` to itself, whether or not any toolchain has that component.
fn is_bare_proxy(program: &Path, env: &[(String, String)]) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let Some(name) = program.file_name().filter(|name| *name != "rustup") else { return false };
    if identity(program) != identity(&program.with_file_name("rustup")) {
        return false;
    }
    let usual = || Path::new(variable(env, "HOME").unwrap_or("/")).join(".rustup");
    let home = variable(env, "RUSTUP_HOME").map_or_else(usual, PathBuf::from);
    let mut toolchains = fs::read_dir(home.join("toolchains")).into_iter().flatten().flatten();
    !toolchains.any(|toolchain| toolchain.path().join("bin").join(name).exists())
}

fn variable<'a>(env: &'a [(String, String)], name: &str) -> Option<&'a str> {
    env.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str())
}
