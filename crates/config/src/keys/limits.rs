//! `limits`. Where several sources set one, the lowest holds.

use sprag_core::Limits;

use crate::ConfigError;
use crate::field::{Field, Key};

pub(super) const KEYS: &[Key<Limits>] = &[
    ("max_steps", |limits, field| lower(&mut limits.max_steps, count(field)?)),
    ("max_tool_calls", |limits, field| lower(&mut limits.max_tool_calls, whole(field, 0, "a whole number")?)),
    ("max_tokens", |limits, field| lower(&mut limits.max_tokens, count(field)?)),
    ("max_context_bytes", |limits, field| lower(&mut limits.max_context_bytes, count(field)?)),
    ("max_seconds", |limits, field| lower(&mut limits.max_seconds, amount(field)?)),
    ("max_model_seconds", |limits, field| lower(&mut limits.max_model_seconds, amount(field)?)),
    ("max_cost_usd", |limits, field| lower(&mut limits.max_cost_usd, amount(field)?)),
];

pub(crate) fn lower<T: PartialOrd + Copy>(limit: &mut Option<T>, value: T) -> Result<(), ConfigError> {
    *limit = limit.filter(|earlier| *earlier < value).or(Some(value));
    Ok(())
}

pub(crate) fn count<T: TryFrom<u64>>(field: &Field) -> Result<T, ConfigError> {
    whole(field, 1, "a whole number above zero")
}

fn whole<T: TryFrom<u64>>(field: &Field, least: u64, wanted: &str) -> Result<T, ConfigError> {
    match field.whole_number(wanted)? {
        number if number < least => Err(field.expected(wanted)),
        number => number.try_into().map_err(|_| field.expected("a smaller number")),
    }
}

pub(crate) fn amount(field: &Field) -> Result<f64, ConfigError> {
    const WANTED: &str = "a number above zero";
    Some(field.number(WANTED)?).filter(|amount| *amount > 0.0).ok_or_else(|| field.expected(WANTED))
}
