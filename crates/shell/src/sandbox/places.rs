//! The places outside the workspace that ordinary work writes to: devices, temporary folders and build caches.
//!
//! A tool's home is never listed whole if it also holds programs or settings, which would run later, unconfined.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// One kind of tool. Its places are spelled for [`expand`].
struct Tool {
    /// Words of a script, and files in its folder, that show that the tool may run.
    signs: &'static [&'static str],
    /// Each is a base, and the names beneath it that are writable. With no names, the base itself is.
    places: &'static [(&'static str, &'static [&'static str])],
}

/// The sign of a place that any command may need.
const ALWAYS: &str = "*";
/// Cargo's locks. Every other place that is ever made is a folder.
const FILES: &[&str] = &[".package-cache", ".package-cache-mutate"];

const TOOLS: &[Tool] = &[
    Tool {
        signs: &[],
        places: &[
            ("/dev", &["null", "zero", "full", "random", "urandom", "tty", "ptmx"]),
            #[cfg(target_os = "linux")]
            ("/dev", &["shm", "mqueue"]),
            ("/tmp", &[]),
            ("/var/tmp", &[]),
            #[cfg(target_os = "macos")]
            ("$TMPDIR", &["../C"]),
            #[cfg(target_os = "macos")]
            ("~/Library/Caches", &[]),
            ("$RUSTUP_HOME|~/.rustup", &["tmp", "downloads"]),
            // Ccache prefers this folder to the XDG one if it exists, so it is never made.
            ("~/.ccache", &[]),
        ],
    },
    Tool {
        signs: &[ALWAYS],
        places: &[
            ("$XDG_CACHE_HOME|~/.cache", &[]),
            ("$TMPDIR", &[]),
            ("$CARGO_TARGET_DIR", &[]),
            ("$CCACHE_DIR", &[]),
            ("$SCCACHE_DIR", &[]),
            ("$PIP_CACHE_DIR", &[]),
            ("$UV_CACHE_DIR", &[]),
            ("$POETRY_CACHE_DIR", &[]),
            ("$npm_config_cache", &[]),
            ("$NPM_CONFIG_CACHE", &[]),
            ("$npm_config_store_dir", &[]),
            ("$YARN_CACHE_FOLDER", &[]),
            ("$BUN_INSTALL_CACHE_DIR", &[]),
            ("$DENO_DIR", &[]),
            ("$GOCACHE", &[]),
            ("$GOMODCACHE", &[]),
            ("$GOTMPDIR", &[]),
        ],
    },
    Tool {
        signs: &["cargo", "Cargo.toml"],
        places: &[("$CARGO_HOME|~/.cargo", &["registry", "git"]), ("$CARGO_HOME|~/.cargo", FILES)],
    },
    Tool { signs: &["npm", "npx", "package.json"], places: &[("~/.npm", &[])] },
    Tool {
        signs: &["pnpm", "pnpx", "pnpm-lock.yaml"],
        places: &[
            #[cfg(not(target_os = "macos"))]
            ("$XDG_DATA_HOME|~/.local/share", &["pnpm/store"]),
            #[cfg(target_os = "macos")]
            ("$XDG_DATA_HOME|~/Library", &["pnpm/store"]),
            ("$PNPM_HOME", &["store"]),
            ("$XDG_STATE_HOME|~/.local/state", &["pnpm"]),
        ],
    },
    Tool {
        signs: &["yarn", "yarn.lock"],
        places: &[("$YARN_GLOBAL_FOLDER|~/.yarn/berry", &[]), ("$XDG_DATA_HOME", &["yarn/berry"])],
    },
    Tool { signs: &["bun", "bunx", "bun.lock"], places: &[("$BUN_INSTALL|~/.bun", &["install/cache"])] },
    Tool { signs: &["go", "go.mod"], places: &[("$GOPATH|~/go", &["pkg"])] },
    Tool {
        signs: &["gradle", "gradlew"],
        places: &[(
            "$GRADLE_USER_HOME|~/.gradle",
            &["caches", "daemon", "native", "notifications", "workers", "wrapper", ".tmp"],
        )],
    },
    Tool { signs: &["mvn", "mvnw", "pom.xml"], places: &[("~/.m2", &["repository", "wrapper"])] },
    Tool { signs: &["dotnet"], places: &[("$NUGET_PACKAGES|~/.nuget/packages", &[])] },
];

pub(super) struct WritablePath {
    pub(super) path: PathBuf,
    signs: &'static [&'static str],
}

/// The places that are missing, and whose tools nothing shows to be about to run.
pub(super) fn idle(script: &str, directory: &Path, env: &[(String, String)]) -> Vec<PathBuf> {
    let is_named = |sign: &str| script.split(|c: char| !c.is_alphanumeric()).any(|word| word == sign);
    let shows = |sign: &&str| *sign == ALWAYS || is_named(sign) || directory.join(sign).is_file();
    let mut missing = usual(env);
    missing.retain(|place| !place.path.exists());
    let unused = missing.chunk_by(|a, b| a.signs == b.signs).filter(|places| !places[0].signs.iter().any(shows));
    unused.flatten().map(|place| place.path.clone()).collect()
}

pub(super) fn make(path: &Path) -> io::Result<()> {
    match path.parent().filter(|_| FILES.iter().any(|file| path.ends_with(file))) {
        Some(parent) => fs::create_dir_all(parent).and_then(|()| File::create_new(path)).map(drop),
        None => fs::create_dir_all(path),
    }
}

/// Each place once, whether it exists or not.
pub(super) fn usual(env: &[(String, String)]) -> Vec<WritablePath> {
    // A home that is missing is not made.
    let is_usable = |(name, value): &&(String, String)| name != "HOME" || Path::new(value).is_dir();
    let env = &env.iter().filter(is_usable).cloned().collect::<Vec<_>>();
    let mut places = Vec::<WritablePath>::new();
    for Tool { signs, places: bases } in TOOLS {
        for (base, names) in *bases {
            let Some(base) = expand(base, env) else { continue };
            for path in names.iter().map(|name| base.join(name)).chain(names.is_empty().then(|| base.clone())) {
                if !places.iter().any(|place| place.path.as_os_str() == path.as_os_str()) {
                    places.push(WritablePath { path, signs });
                }
            }
        }
    }
    places
}

/// The path that `spelling` stands for. `$NAME|other` is the variable's value or else `other`, and `~` is the home folder.
pub(super) fn expand(spelling: &str, env: &[(String, String)]) -> Option<PathBuf> {
    // Of a list, such as `GOPATH`, tools write to the first entry.
    let variable = |name: &str| {
        let (_, value) = env.iter().rfind(|(found, _)| found == name)?;
        value.split(':').next().filter(|path| path.starts_with('/')).map(PathBuf::from)
    };
    spelling.split('|').find_map(|choice| match (choice.strip_prefix('$'), choice.strip_prefix('~')) {
        (Some(name), _) => variable(name),
        (_, Some(rest)) => Some(variable("HOME")?.join(rest.trim_start_matches('/'))),
        _ => Some(choice.into()),
    })
}
