//! Puts the provider into OpenCode's settings, and takes it out again.

mod disk;
mod document;
mod error;
mod record;

use std::path::{Path, PathBuf};

use sprag_config::{Environment, Settings, read_json};
use sprag_core::ModelId;
use sprag_engine::Catalog;

use document::{Document, ID, ProviderEntry, TokenLimit};
pub use error::InstallError;
use error::invalid;
use record::{InstallRecord, SettingsChange};

/// Built from `provider/src`, and committed so that building Sprag needs no Node.
const PROVIDER: &str = include_str!("../../provider.js");

pub struct Options<'a> {
    pub directory: &'a Path,
    /// For all of the user's projects, instead of the one in `directory`.
    pub global: bool,
    /// If unset, an earlier choice stays, and without one Sprag's settings choose.
    pub model: Option<ModelId>,
    /// The absolute path of the `sprag` binary.
    pub program: &'a Path,
}

/// Returns what was done and the next step, for the user. Running it again brings the provider up to date.
pub fn install(options: Options<'_>, env: &Environment) -> Result<String, InstallError> {
    let Options { directory, global, model, program } = options;
    if let Some(model) = model.as_ref().filter(|model| model.provider == ID) {
        return Err(InstallError::OwnModel(model.clone()));
    }
    let path = settings_file(directory, global, env)?;
    let current = disk::read(&path)?;
    let document = Document::parse(&path, current.as_deref())?;
    let record = InstallRecord::of(&path, env)?;

    // A project's settings must not shape an entry that every project uses.
    let settings = Settings::load_or_users(if global { Path::new("/") } else { directory }, env)?;
    let model = model.or_else(|| document.model());
    let mut notes = Vec::new();
    let limit = limit_of(model.as_ref(), &Catalog::new(&settings, env)).map_err(|note| notes.push(note)).ok();
    let command = program.to_str().ok_or_else(|| invalid(program, "the path is not UTF-8; move the program"))?;
    document.add(&ProviderEntry { url: &record.provider_url()?, command, model, limit })?;

    let is_ours = |id: &String| id == ID;
    if settings.enabled_providers.is_some_and(|ids| !ids.iter().any(is_ours)) && !document.is_enabled() {
        notes.push(format!("Other settings have enabled_providers. If OpenCode reads them, add \"{ID}\" there."));
    }
    if settings.disabled_providers.iter().any(is_ours) {
        notes.push(format!("Take \"{ID}\" out of disabled_providers, or OpenCode will not offer it."));
    }

    let before = match (record.change(), current) {
        (Some(earlier), Some(current)) => undo(&path, &current, Some(earlier))?,
        (_, current) => current,
    };
    let change = SettingsChange { before, after: document.to_string() };
    record.save(PROVIDER, &change)?;
    disk::write(&path, &change.after)?;
    let done = format!("Added the provider {ID} to {}.", path.display());
    let next = format!("Start OpenCode with: opencode --model {ID}/default");
    Ok([vec![done], notes, vec![next]].concat().join("\n"))
}

/// Returns what was done, for the user.
pub fn uninstall(directory: &Path, global: bool, env: &Environment) -> Result<String, InstallError> {
    let path = settings_file(directory, global, env)?;
    let record = InstallRecord::of(&path, env)?;
    let name = path.display();
    let current = disk::read(&path)?;
    let undone = current.as_ref().map(|current| undo(&path, current, record.change())).transpose()?.flatten();
    let report = match undone {
        _ if undone == current => format!("There is no provider {ID} in {name}; nothing was changed."),
        None => {
            disk::remove(&path)?;
            format!("Removed {name}, which held only the provider {ID}.")
        }
        Some(text) => {
            disk::write(&path, &text)?;
            let document = Document::parse(&path, Some(&text))?;
            let mut report = if document.has_entry() {
                format!("Put back the provider {ID} that {name} had before.")
            } else {
                format!("Removed the provider {ID} from {name}.")
            };
            if text.contains(&format!("\"{ID}/")) {
                report += &format!("\nIt still names a model of {ID}; choose another there.");
            }
            report
        }
    };
    record.remove()?;
    Ok(report)
}

/// The file without what `install` added, or `None` if it should not exist.
fn undo(path: &Path, current: &str, change: Option<SettingsChange>) -> Result<Option<String>, InstallError> {
    let created = match change {
        Some(change) if change.after == current => return Ok(change.before),
        Some(change) => change.before.is_none(),
        None => false,
    };
    let document = Document::parse(path, Some(current))?;
    document.remove();
    Ok((!(created && document.is_blank())).then(|| document.to_string()))
}

/// The file that has the provider already, or else the existing one that takes precedence, or a new `opencode.json`.
fn settings_file(directory: &Path, global: bool, env: &Environment) -> Result<PathBuf, InstallError> {
    let (folder, by_precedence): (_, &[_]) = if global {
        let folder = env.config_dir().ok_or(InstallError::NoConfigDir)?.with_file_name("opencode");
        (folder, &["opencode.jsonc", "opencode.json", "config.json"])
    } else {
        let folder = directory.canonicalize().map_err(disk::unreadable(directory))?;
        (folder, &[".opencode/opencode.jsonc", ".opencode/opencode.json", "opencode.jsonc", "opencode.json"])
    };
    let existing = || by_precedence.iter().map(|name| folder.join(name)).filter(|path| disk::exists(path));
    let installed = existing().find(|path| read_json(path).is_ok_and(|json| json["provider"].get(ID).is_some()));
    Ok(installed.or_else(|| existing().next()).unwrap_or_else(|| folder.join("opencode.json")))
}

/// OpenCode compacts only if it knows the size of the context. The error is a note for the user.
fn limit_of(model: Option<&ModelId>, catalog: &Catalog) -> Result<TokenLimit, String> {
    let model = model.cloned().map_or_else(|| catalog.default_model(), Ok).and_then(|id| catalog.resolve(&id));
    let model = model.map_err(|failure| {
        format!("Sprag cannot call a model yet. Mend this, then install again:\n\n{}\n", failure.message)
    })?;
    let context = model.context_tokens.into_iter().chain(model.input_tokens).min().ok_or_else(|| {
        format!(
            "Sprag does not know the context size of {}, and OpenCode needs it to compact. \
             Set limit.context and limit.output for that model, then install again.",
            model.id
        )
    })?;
    // OpenCode keeps `output` tokens free, so a figure near the context's size would make it compact at every step.
    Ok(TokenLimit { context, output: model.output_tokens.unwrap_or(u64::MAX).min(context / 4) })
}
