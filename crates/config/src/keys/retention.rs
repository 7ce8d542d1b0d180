//! `retention`. Only the user's own sources count: a cloned repository must not be able to erase history.

use std::cell::RefCell;
use std::time::Duration;

use sprag_core::Scope;

use crate::field::{Field, Key};
use crate::sources::{self, Format, Layer};
use crate::{ConfigError, Environment, jsonc};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DEFAULT_MAX_BYTES: u64 = 10_000_000_000;

const KEYS: &[Key<Retention>] = &[
    ("max_age_days", |retention, field| {
        limit(field, "a number of days, or false", Retention::parse_days).map(|age| retention.max_age = age)
    }),
    ("max_size", |retention, field| {
        limit(field, r#"a size such as "2GB", or false"#, Retention::parse_size).map(|size| retention.choose_size(size))
    }),
];

/// How much history is kept. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// Since a session's last event.
    pub max_age: Option<Duration>,
    /// Of all sessions, with their artifacts and their copies for undo.
    pub max_bytes: Option<u64>,
    /// The user has set `max_bytes`. Only then may the limit remove whole sessions.
    pub is_size_chosen: bool,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_age: None, max_bytes: Some(DEFAULT_MAX_BYTES), is_size_chosen: false }
    }
}

impl Retention {
    /// Reads no project's files, so it is the same in every folder.
    pub fn load(env: &Environment) -> Result<Self, ConfigError> {
        let (mut retention, warnings) = (Self::default(), RefCell::default());
        for layer in sources::sprag_layers_of_user(env)? {
            let Layer::Source(source) = layer else { continue };
            let Some(node) = jsonc::parse(&source.name, &source.text)? else { continue };
            let root = Field::root(&node, &source, env, &warnings);
            root.merge_keys(
                &mut retention,
                &[("retention", |retention, field| field.merge_strictly(retention, KEYS))],
            )?;
        }
        Ok(retention)
    }

    pub fn choose_size(&mut self, max_bytes: Option<u64>) {
        (self.max_bytes, self.is_size_chosen) = (max_bytes, true);
    }

    /// Such as `30` or `0.5`.
    pub fn parse_days(text: &str) -> Option<Duration> {
        Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? * DAY.as_secs_f64()).ok()
    }

    /// Such as `500MB`, `1.5 GiB` or `2g`. It needs a unit, since `500` read as bytes would remove everything.
    pub fn parse_size(text: &str) -> Option<u64> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
        let number = number.trim().parse().ok().filter(|number: &f64| *number >= 0.0)?;
        let unit = unit.trim().to_lowercase();
        let (base, prefix) = match unit.strip_suffix("ib") {
            Some(prefix) => (1024_f64, prefix),
            None => (1000_f64, unit.strip_suffix('b').unwrap_or(&unit)),
        };
        let (_, power) = ["", "k", "m", "g", "t"].into_iter().zip(0..).find(|(known, _)| *known == prefix)?;
        Some((number * base.powi(power)) as u64)
    }
}

/// Reports mistakes along with those of the other settings.
pub(super) fn check(field: &Field) -> Result<(), ConfigError> {
    if matches!(field.source.format, Format::Sprag(Scope::Global | Scope::Session)) {
        return field.merge_strictly(&mut Retention::default(), KEYS);
    }
    field.warn("this is ignored here; write it in your own settings, ~/.config/sprag/sprag.json");
    Ok(())
}

/// Zero is refused, because some people write it to mean no limit.
fn limit<T: Default + PartialEq>(
    field: &Field,
    wanted: &str,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>, ConfigError> {
    field.parse(wanted, |text| match text {
        "false" => Some(None),
        _ => parse(text).filter(|limit| *limit != T::default()).map(Some),
    })
}
