//! Loads a folder's settings, and hands them out only if the project's part of them is harmless or trusted.

use std::cell::RefCell;
use std::path::Path;

use sprag_process::shortage;

use crate::field::{Field, MAX_WARNINGS};
use crate::servers::ServerLoader;
use crate::sources::{self, Format, Layer, Product};
use crate::trust;
use crate::trust::parts::Parts;
use crate::{
    CommandSource, ConfigError, Environment, Layers, NonokaSettings, Settings, Skill, Sources, auth, claude, keys,
    library, opencode2,
};

impl Settings {
    /// Reads and merges every source that applies to `directory`. Nothing is cached.
    ///
    /// Fails with [`ConfigError::Untrusted`] if the project's settings wait for trust.
    pub fn load(directory: &Path, env: &Environment) -> Result<Self, ConfigError> {
        shortage::check(|| Self::read_if_trusted(directory, env)).map_err(ConfigError::unreadable(directory))?
    }

    fn read_if_trusted(directory: &Path, env: &Environment) -> Result<Self, ConfigError> {
        let mut parts = Parts::new(directory, env)?;
        let mut settings = Self::read(directory, env, &mut parts)?;
        // Before the check, so that a change between the two ends the trust instead of gaining it.
        if !env.is_on(Environment::TRUST) {
            settings.safeguards.server_files = parts.server_files();
            std::sync::Arc::make_mut(&mut settings.hooks).files = parts.hook_files();
        }
        settings.safeguards.is_trusted = parts.check(env)?;
        Ok(settings)
    }

    /// The same, but the user's settings alone if the project's wait for trust, with a warning that says so.
    /// It is for listing and checking. No turn may run with them, since they lack the project's restrictions.
    pub fn load_or_users(directory: &Path, env: &Environment) -> Result<Self, ConfigError> {
        match Self::load(directory, env) {
            Err(ConfigError::Untrusted(why)) => {
                let mut settings = Self::load_users(directory, env)?;
                settings.warnings.insert(0, why);
                Ok(settings)
            }
            loaded => loaded,
        }
    }

    /// The user's settings alone, as they would be in `directory` if it had none.
    pub fn load_users(directory: &Path, env: &Environment) -> Result<Self, ConfigError> {
        let mut warnings = Vec::new();
        let layers = sources::of_user(env, &mut warnings)?;
        Self::of_layers(layers, env, warnings, &mut Parts::new(directory, env)?)
    }

    /// The result must not leave this crate unless `parts` pass their check.
    pub(crate) fn read(directory: &Path, env: &Environment, parts: &mut Parts) -> Result<Self, ConfigError> {
        let mut warnings = Vec::new();
        let layers = sources::find(directory, env, &mut warnings)?;
        Self::of_layers(layers, env, warnings, parts)
    }

    fn of_layers(
        layers: Layers,
        env: &Environment,
        warnings: Vec<String>,
        parts: &mut Parts,
    ) -> Result<Self, ConfigError> {
        let sources = Sources::of(&layers.0, env)?;
        let all: Vec<_> = layers.0.iter().filter(|layer| sources.admits(layer)).collect();
        let mut settings = Self { sources, ..keys::merge(&all, env, warnings)? };
        let mut user = Self::default();
        if all.iter().any(|layer| layer.project().is_some()) {
            // Skills have no bearing on what needs trust.
            let users = all.iter().copied().filter(|it| it.project().is_none() && !matches!(it, Layer::Skills(..)));
            let users: Vec<_> = users.collect();
            user = keys::merge(&users, env, Vec::new())?;
            user.library =
                library::loader::load(&users, &user, &Self::default(), env, &mut Parts::new(&parts.directory, env)?)?
                    .into();
            settings.safeguards.user = Some(user.agent_rules());
        }
        settings.safeguards.restrictions.extend(settings.policies.calls.iter().cloned());
        let mut unenforced = claude::sandbox::Unenforced::default();
        let mut lists = claude::servers::ServerLists::default();
        for layer in &all {
            let Layer::Source(source) = layer else { continue };
            if source.project.is_none() && source.format != Format::Claude {
                continue;
            }
            let Some(node) = opencode2::parse(source)? else { continue };
            let warnings = RefCell::default();
            let root = Field::root(&node, source, env, &warnings);
            if source.format == Format::Claude {
                settings.safeguards.restrictions.extend(claude::restrictions(&root, parts)?);
                unenforced.add(&root)?;
                lists.add(&root);
                if sources.reads(Product::ClaudeCode, source.project.is_some()) {
                    claude::variables::add(&root, &mut settings, parts);
                }
                // The other sources gave theirs when they were merged.
                settings.warnings.extend(warnings.take());
            } else {
                parts.add_if_outside(source.project.as_ref(), source.name.as_ref());
                trust::keys::SettingsReviewer { user: &user, merged: &settings, parts }.source(&root)?;
            }
        }
        if let Some(nonoka) = NonokaSettings::load(&parts.directory, env)? {
            nonoka.apply_to(&mut settings);
        }
        unenforced.check(&settings.sandbox, &all, &settings.with_variables(env))?;
        settings.hooks = crate::hooks::load(&all, sources, env, parts, &mut settings.warnings)?.into();
        let mut library = library::loader::load(&all, &settings, &user, env, parts)?;
        let mut servers = ServerLoader { settings: &mut settings, parts, lists, disabled_skills: Vec::new() };
        servers.load(&all, env)?;
        let is_off = |skill: &mut Skill| servers.disabled_skills.iter().any(|off| skill.path.starts_with(off));
        for skill in library.skills.extract_if(.., is_off) {
            library.commands.retain(|command| command.source != CommandSource::Skill || command.name != skill.name);
        }
        settings.mcp.retain(|name, _| settings.policies.allow_server(name));
        settings.library = library.into();

        let warnings = RefCell::new(settings.warnings);
        let (saved_keys, opencode_keys) = (auth::saved_keys(env, &warnings), auth::opencode_keys(env, &warnings));
        let mut warnings = warnings.into_inner();
        warnings.truncate(MAX_WARNINGS);
        Ok(Self { saved_keys, opencode_keys, warnings, layers: layers.clone(), ..settings })
    }
}
