//! JSON as people type it: with comments and trailing commas.

use std::path::Path;

use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::Value;

use crate::{ConfigError, file};

/// Every other leniency is off, so that a file means the same here as in an editor, and a typo is reported.
pub(crate) const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Reads a file by the same rules as settings, but substitutes nothing. A file without a value is `Value::Null`.
pub fn read_json(path: &Path) -> Result<Value, ConfigError> {
    let text = file::read_text(path).map_err(ConfigError::unreadable(path))?;
    Ok(parse(&path.to_string_lossy(), &text)?.map_or(Value::Null, Value::from))
}

/// `name` says where the text came from.
pub(crate) fn parse<'a>(name: &str, text: &'a str) -> Result<Option<ast::Value<'a>>, ConfigError> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &JSONC);
    parsed.map(|parsed| parsed.value).map_err(|error| ConfigError::Mistake {
        location: format!("{name}:{}:{}", error.line_display(), error.column_display()),
        problem: format!(
            "{}. Write JSON, with keys and text in straight double quotes and commas between entries",
            error.kind()
        ),
    })
}
