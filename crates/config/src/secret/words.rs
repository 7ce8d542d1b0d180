//! Tells the values that may well occur in source code and paths from those that only a secret would have.

use super::names;

const SEPARATORS: [char; 5] = ['-', '_', '.', '/', ' '];
const MAX_PLAIN_WORDS: usize = 2;
const MAX_WORD_BYTES: usize = 15;
/// The most consonants in a row. Random letters soon have more.
const MAX_CONSONANTS: usize = 4;
const MAX_NUMBER_DIGITS: usize = 4;

/// One or two words without digits, such as `order_service` or `X-CSRF-Token`, or a route such as `/api/v1/login`.
pub(super) fn is_plain(value: &str) -> bool {
    let is_short = || names::words(value).iter().filter(|word| word.len() > 1).count() <= MAX_PLAIN_WORDS;
    let is_route = value.starts_with('/') && !value.contains(char::is_uppercase);
    is_made_of_words(value) && (is_route || !value.contains(|c: char| c.is_ascii_digit()) && is_short())
}

/// Whether it could be the name of a project or a database, such as `shop-api-v2`.
pub(super) fn is_name(value: &str) -> bool {
    !value.contains(' ') && is_made_of_words(value)
}

/// Each word may end in a number.
fn is_made_of_words(value: &str) -> bool {
    value.split(SEPARATORS).all(|piece| {
        let letters = piece.trim_end_matches(|c: char| c.is_ascii_digit());
        piece.len() - letters.len() <= MAX_NUMBER_DIGITS
            && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
            && are_words(&names::words(letters))
    })
}

/// Random letters of both cases fall into many short pieces.
fn are_words(pieces: &[String]) -> bool {
    let is_word = |word: &String| {
        word.len() <= MAX_WORD_BYTES && word.split(['a', 'e', 'i', 'o', 'u', 'y']).all(|it| it.len() <= MAX_CONSONANTS)
    };
    pieces.iter().all(is_word) && (pieces.len() <= MAX_PLAIN_WORDS || pieces.iter().all(|word| word.len() > 2))
}
