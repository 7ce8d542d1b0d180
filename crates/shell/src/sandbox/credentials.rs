//! The files in which a user's credentials are kept, and which commands therefore cannot read.

use std::fs;
use std::path::{Path, PathBuf};

use sprag_process::descriptors::is_shortage;

use super::places::expand;

/// Each is a base, spelled for [`expand`], and the names beneath it that are hidden. With no names, the base itself is.
/// A variable that moves a place has a row of its own, since the usual place may still hold what it held.
const PLACES: &[(&str, &[&str])] = &[
    // Other agents.
    ("$XDG_DATA_HOME|~/.local/share", &["opencode/auth.json", "opencode/mcp-auth.json"]),
    ("$XDG_DATA_HOME|~/.local/share", &["opencode/opencode.db", "opencode/opencode.db-wal"]),
    ("$XDG_CONFIG_HOME|~/.config", &["github-copilot", "goose/secrets.yaml"]),
    ("~", &[".claude.json.backup", ".cursor/mcp.json"]),
    ("$CLAUDE_CONFIG_DIR|~/.claude", &[".credentials.json", ".claude.json", ".claude.json.backup", "backups"]),
    ("$CODEX_HOME|~/.codex", &["auth.json", ".credentials.json", "config.toml"]),
    ("~", &[".claude.json", ".gemini/oauth_creds.json", ".gemini/.env", ".pi/agent/auth.json", ".copilot/config.json"]),
    ("~", &[".qwen/oauth_creds.json", ".grok/user-settings.json", ".aider.conf.yml", ".continue/config.yaml"]),
    // Private keys. Those in `~/.ssh` are found by `add_private_ssh_files`.
    ("$GNUPGHOME", &["private-keys-v1.d", "secring.gpg", "openpgp-revocs.d"]),
    ("~/.gnupg", &["private-keys-v1.d", "secring.gpg", "openpgp-revocs.d"]),
    ("$XDG_CONFIG_HOME|~/.config", &["sops/age", "age"]),
    ("$SOPS_AGE_KEY_FILE", &[]),
    // Clouds and databases.
    ("~", &[".aws", ".azure", ".kube", ".oci", ".boto", ".s3cfg", ".vault-token", ".fly/config.yml", ".databrickscfg"]),
    ("~", &[".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".pgpass", ".my.cnf", ".mylogin.cnf"]),
    ("$XDG_CONFIG_HOME|~/.config", &["gcloud", "doctl", "hcloud", "rclone", "netlify", "stripe", ".wrangler/config"]),
    ("~", &[".pg_service.conf", ".kaggle/kaggle.json"]),
    ("$XDG_CONFIG_HOME|~/.config", &["configstore/firebase-tools.json"]),
    ("$XDG_DATA_HOME|~/.local/share", &["com.vercel.cli"]),
    ("$AWS_CONFIG_FILE", &[]),
    ("$AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &[]),
    ("$AWS_SHARED_CREDENTIALS_FILE", &[]),
    ("$AWS_WEB_IDENTITY_TOKEN_FILE", &[]),
    ("$AZURE_CONFIG_DIR", &[]),
    ("$AZURE_FEDERATED_TOKEN_FILE", &[]),
    ("$CLOUDSDK_CONFIG", &[]),
    ("$GOOGLE_APPLICATION_CREDENTIALS", &[]),
    ("$KUBECONFIG", &[]),
    ("/run/secrets", &[]),
    // Forges.
    ("~", &[".git-credentials"]),
    ("$XDG_CONFIG_HOME|~/.config", &["git/credentials", "gh/hosts.yml", "glab-cli", "hub", "tea"]),
    ("$GH_CONFIG_DIR", &["hosts.yml"]),
    ("$GLAB_CONFIG_DIR", &[]),
    // Registries.
    ("~", &[".docker/config.json", ".pypirc", ".gem/credentials", ".huggingface/token", ".composer/auth.json"]),
    ("$DOCKER_CONFIG", &["config.json"]),
    ("$CARGO_HOME|~/.cargo", &["credentials", "credentials.toml"]),
    (
        "$XDG_CONFIG_HOME|~/.config",
        &["containers/auth.json", "helm/registry", "pypoetry/auth.toml", "composer/auth.json"],
    ),
    ("$XDG_DATA_HOME|~/.local/share", &["uv/credentials", "gem/credentials"]),
    ("$XDG_RUNTIME_DIR", &["containers/auth.json"]),
    // Password stores, and what was typed into shells.
    ("~", &[".password-store", ".pki/nssdb", ".bash_history", ".zsh_history", "Library/Keychains"]),
    ("$XDG_DATA_HOME|~/.local/share", &["keyrings", "kwalletd", "python_keyring", "fish/fish_history"]),
    ("$XDG_CONFIG_HOME|~/.config", &["op", "1Password", "Bitwarden", "Bitwarden CLI"]),
    // Browsers' profiles.
    ("~", &[".mozilla/firefox", ".librewolf", ".thunderbird", "snap/firefox/common", "snap/chromium/common"]),
    ("~/.var/app", &["org.mozilla.firefox", "com.google.Chrome", "org.chromium.Chromium", "com.brave.Browser"]),
    ("$XDG_CONFIG_HOME|~/.config", &["google-chrome", "google-chrome-beta", "chromium", "microsoft-edge"]),
    ("$XDG_CONFIG_HOME|~/.config", &["BraveSoftware", "vivaldi", "opera", "mozilla/firefox"]),
    #[cfg(target_os = "macos")]
    ("~/Library/Application Support", &["Google/Chrome", "Firefox", "Microsoft Edge", "BraveSoftware", "Arc"]),
    #[cfg(target_os = "macos")]
    ("~/Library", &["Cookies", "Safari"]),
];

/// The user's settings for Sprag, which can hold keys. A missing one is hidden too: whoever makes it can lift the sandbox.
const OWN_SETTINGS: &[(&str, &[&str])] = &[
    ("$XDG_CONFIG_HOME|~/.config", &["sprag/sprag.json", "sprag/sprag.jsonc"]),
    ("$XDG_CONFIG_HOME|~/.config", &["opencode/opencode.json", "opencode/opencode.jsonc", "opencode/config.json"]),
    ("$OPENCODE_CONFIG_DIR", &["opencode.json", "opencode.jsonc"]),
    ("~/.opencode", &["opencode.json", "opencode.jsonc"]),
    ("$CLAUDE_CONFIG_DIR|~/.claude", &["settings.json"]),
    ("$SPRAG_CONFIG", &[""]),
    ("$OPENCODE_CONFIG", &[""]),
];

/// A tool's settings, which are hidden only if they hold a credential.
struct SettingsFile {
    base: &'static str,
    name: &'static str,
    /// Points the tool at another file. Without its settings it would fail, or fall back on the public registry.
    variable: Option<&'static str>,
}

const SETTINGS_FILES: &[SettingsFile] = &[
    SettingsFile { base: "~", name: ".npmrc", variable: Some("NPM_CONFIG_USERCONFIG") },
    SettingsFile { base: "$XDG_CONFIG_HOME|~/.config", name: "pip/pip.conf", variable: Some("PIP_CONFIG_FILE") },
    SettingsFile { base: "~", name: ".pip/pip.conf", variable: Some("PIP_CONFIG_FILE") },
    SettingsFile { base: "$XDG_CONFIG_HOME|~/.config", name: "uv/uv.toml", variable: None },
    SettingsFile { base: "~", name: ".netrc", variable: Some("NETRC") },
    SettingsFile { base: "~", name: ".bundle/config", variable: Some("BUNDLE_USER_CONFIG") },
    SettingsFile { base: "~", name: ".terraformrc", variable: None },
    SettingsFile { base: "~", name: ".yarnrc", variable: None },
    SettingsFile { base: "~", name: ".yarnrc.yml", variable: None },
    SettingsFile { base: "~", name: ".bunfig.toml", variable: None },
    SettingsFile { base: "~", name: ".m2/settings.xml", variable: None },
    SettingsFile { base: "$GRADLE_USER_HOME|~/.gradle", name: "gradle.properties", variable: None },
    SettingsFile { base: "~", name: ".nuget/NuGet/NuGet.Config", variable: None },
];

/// A larger file is no tool's settings.
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
/// How deep `~/.ssh` is searched. A folder below that is hidden whole.
const MAX_SSH_DEPTH: usize = 3;

/// The credentials that exist on this machine.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    /// Real paths of files, and of folders with all that is in them.
    pub paths: Vec<PathBuf>,
    pub redacted: Vec<Redacted>,
}

/// A tool's settings without their credentials.
#[derive(Clone, Debug)]
pub struct Redacted {
    pub original: PathBuf,
    /// The variable that makes the tool read another file.
    pub variable: &'static str,
    pub text: String,
}

impl Credentials {
    pub fn find(env: &[(String, String)]) -> Self {
        let mut found = Self::default();
        for (base, names) in PLACES {
            let Some(base) = expand(base, env).filter(|base| base.exists()) else { continue };
            names.iter().for_each(|name| found.add(&base.join(name)));
            if names.is_empty() {
                found.add(&base);
            }
        }
        for (base, names) in OWN_SETTINGS {
            let paths = expand(base, env).into_iter().flat_map(|base| names.iter().map(move |name| base.join(name)));
            found.paths.extend(
                paths.filter_map(|path| real(path.components().as_path())).filter(|path| !path.starts_with("/dev")),
            );
        }
        if let Some(ssh) = expand("~/.ssh", env) {
            found.add_private_ssh_files(&ssh, MAX_SSH_DEPTH);
        }
        SETTINGS_FILES.iter().for_each(|file| found.add_if_it_holds_one(file, env));
        found
    }

    fn add(&mut self, path: &Path) {
        // A variable may point at `/dev/null` to say that there is none.
        if path.metadata().is_ok_and(|it| it.is_file() || it.is_dir()) {
            self.paths.extend(path.canonicalize());
        }
    }

    /// A key can have any name, so this goes by the names of what ssh needs to work through an agent.
    fn add_private_ssh_files(&mut self, folder: &Path, depth: usize) {
        let entries = match fs::read_dir(folder) {
            // What cannot be looked at just now is hidden whole.
            Err(error) if is_shortage(&error) => return self.add(folder),
            entries => entries,
        };
        for entry in entries.into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let is_public = [".pub", ".conf", ".config", "_config"].iter().any(|end| name.ends_with(end))
                || ["config", "conf.d", "known_hosts", "allowed_signers"].iter().any(|start| name.starts_with(start));
            match (is_public, path.is_dir()) {
                (true, _) => {}
                (false, true) if depth > 0 => self.add_private_ssh_files(&path, depth - 1),
                (false, _) => self.add(&path),
            }
        }
    }

    fn add_if_it_holds_one(&mut self, file: &SettingsFile, env: &[(String, String)]) {
        let moved = file.variable.and_then(|variable| expand(&format!("${variable}"), env));
        let usual = expand(file.base, env).map(|base| base.join(file.name));
        let in_use = moved.clone().or(usual.clone());
        for path in usual.into_iter().chain(moved) {
            if !path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SETTINGS_BYTES) {
                continue;
            }
            let bytes = fs::read(&path);
            if bytes.as_ref().is_err_and(is_shortage) {
                self.add(&path);
            }
            let (Ok(bytes), Ok(original)) = (bytes, path.canonicalize()) else { continue };
            let text = String::from_utf8_lossy(&bytes);
            let redacted: Vec<_> = text.lines().filter_map(redact).collect();
            if redacted.iter().eq(text.lines()) {
                continue;
            }
            if let Some(variable) = file.variable.filter(|_| Some(&path) == in_use.as_ref()) {
                // An entry of a netrc spans lines, and is nothing without its password.
                let text = if variable == "NETRC" { String::new() } else { redacted.join("\n") + "\n" };
                self.redacted.push(Redacted { original: original.clone(), variable, text });
            }
            self.paths.push(original);
        }
    }
}

/// With the links resolved in as much of it as exists.
fn real(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|it| it.exists())?;
    Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?).components().collect())
}

/// A line of settings without the credential in it. `None` if it is nothing else.
fn redact(line: &str) -> Option<String> {
    const SIGNS: [&str; 7] = ["_auth", "authtoken", "authident", "password", "token", "secret", "apikey"];
    // A reference to a variable is no secret, and keeps working once that variable is passed.
    if line.contains("${") {
        return Some(line.into());
    }
    if let Some((scheme, rest)) = line.split_once("://")
        && let Some((login, _)) = rest.split('/').next().and_then(|authority| authority.rsplit_once('@'))
    {
        return Some(format!("{scheme}://{}", redact(&rest[login.len() + 1..])?));
    }
    let lower = line.to_ascii_lowercase();
    // Bundler names a login after its host, as in `BUNDLE_GEMS__EXAMPLE__COM: "user:password"`.
    let is_login = lower.starts_with("bundle_")
        && !line.contains("://")
        && line.matches(':').count() > 1
        && !lower.starts_with("bundle_with");
    (!is_login && !SIGNS.iter().any(|sign| lower.contains(sign))).then(|| line.into())
}
