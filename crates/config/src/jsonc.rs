//! JSON as people type it: with comments and trailing commas.

use std::path::Path;

use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, ast};
use serde_json::Value;
use sprag_core::{MAX_JSON_VALUES, TooManyValues};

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

/// Reads a text with one value on each line, by the same rules. Returns the values with their lines, counted from one.
/// All the lines together may hold [`MAX_JSON_VALUES`].
pub fn parse_json_lines(name: &str, text: &str) -> Result<Vec<(usize, Value)>, ConfigError> {
    let (mut values, mut count) = (Vec::new(), 0);
    for (number, line) in (1..).zip(file::clean(text).lines()) {
        count += 1 + values_in(line);
        if count > MAX_JSON_VALUES {
            let problem = format!("the file holds {TooManyValues}; split it");
            return Err(ConfigError::Mistake { location: format!("{name}:{number}"), problem });
        }
        let value = parse_from_line(name, number, line.trim_end().trim_end_matches(','))?;
        values.extend(value.map(|value| (number, value.into())));
    }
    Ok(values)
}

/// As `sprag_core::json_values` counts, which would take a quote in a comment for the start of a string.
fn values_in(text: &str) -> usize {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let tokens = std::iter::from_fn(|| scanner.scan().ok()?);
    tokens.filter(|token| matches!(token, Token::Comma | Token::OpenBracket | Token::OpenBrace)).count()
}

/// `name` says where the text came from.
pub(crate) fn parse<'a>(name: &str, text: &'a str) -> Result<Option<ast::Value<'a>>, ConfigError> {
    parse_from_line(name, 1, text)
}

fn parse_from_line<'a>(name: &str, first_line: usize, text: &'a str) -> Result<Option<ast::Value<'a>>, ConfigError> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &JSONC);
    parsed.map(|parsed| parsed.value).map_err(|error| ConfigError::Mistake {
        location: format!("{name}:{}:{}", first_line + error.line_display() - 1, error.column_display()),
        problem: format!(
            "{}. Write JSON, with keys and text in straight double quotes and commas between entries",
            error.kind()
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_in_a_comment_hides_no_values() {
        let line = format!("/* \" */ [{}]\n", "0,".repeat(MAX_JSON_VALUES));
        assert!(parse_json_lines("list", &line).is_err_and(|error| error.to_string().contains("JSON values")));
    }
}
