//! Repairs JSON whose strings hold half of a UTF-16 surrogate pair, which `serde_json` refuses.
//!
//! JavaScript writes one where it has cut a text inside an emoji, and Python where a file's name is not UTF-8. Each
//! becomes U+FFFD. The escape for that is just as long, so lengths and the places of errors stay true.

use std::borrow::Cow;
use std::ops::RangeInclusive;

const HIGH: RangeInclusive<u16> = 0xd800..=0xdbff;
const LOW: RangeInclusive<u16> = 0xdc00..=0xdfff;
const REPLACEMENT: &str = r"\ufffd";
const ESCAPE_BYTES: usize = REPLACEMENT.len();

pub fn repair_surrogates(json: &mut [u8]) {
    for (at, _) in lone_halves(json).collect::<Vec<_>>() {
        json[at..at + ESCAPE_BYTES].copy_from_slice(REPLACEMENT.as_bytes());
    }
}

/// Copies the text only if it needs repair.
pub fn with_surrogates_repaired(json: &str) -> Cow<'_, str> {
    let mut repaired = Cow::Borrowed(json);
    for (at, _) in lone_halves(json.as_bytes()) {
        repaired.to_mut().replace_range(at..at + ESCAPE_BYTES, REPLACEMENT);
    }
    repaired
}

/// Whether a string ends in the first half of a pair, whose second half may open a string in a stream's next event.
pub fn ends_in_half_a_pair(json: &str) -> bool {
    trailing_halves(json).next().is_some()
}

/// Moves the first half of a pair that two events share into the second of them.
pub fn join_split_pair(first: &mut String, second: &mut String) {
    let highs: Vec<_> = trailing_halves(first).collect();
    let opens_string = |(at, unit): &(usize, u16)| LOW.contains(unit) && second[..*at].ends_with('"');
    // An event may hold the same text in two fields.
    let lows: Vec<_> = lone_halves(second.as_bytes()).filter(opens_string).map(|(at, _)| at).collect();
    let (Some(&high), false) = (highs.last(), lows.is_empty()) else { return };
    *second = splice(second, &lows, 0, &first[high..high + ESCAPE_BYTES]);
    *first = splice(first, &highs, ESCAPE_BYTES, "");
}

/// Puts `new` in place of `old_bytes` at each of the places, which are in order.
fn splice(text: &str, places: &[usize], old_bytes: usize, new: &str) -> String {
    let starts = [0].into_iter().chain(places.iter().map(|at| at + old_bytes));
    let ends = places.iter().copied().chain([text.len()]);
    starts.zip(ends).map(|(start, end)| &text[start..end]).collect::<Vec<_>>().join(new)
}

fn trailing_halves(json: &str) -> impl Iterator<Item = usize> {
    let ends_string = |(at, unit): &(usize, u16)| HIGH.contains(unit) && json[at + ESCAPE_BYTES..].starts_with('"');
    lone_halves(json.as_bytes()).filter(ends_string).map(|(at, _)| at)
}

fn lone_halves(json: &[u8]) -> impl Iterator<Item = (usize, u16)> {
    escapes(json).filter(|at| !is_pair(json, *at)).filter_map(|at| {
        unit_at(json, at).filter(|unit| HIGH.contains(unit) || LOW.contains(unit)).map(|unit| (at, unit))
    })
}

/// Where each escape starts. A whole pair counts as one.
fn escapes(json: &[u8]) -> impl Iterator<Item = usize> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let at = from + json.get(from..)?.iter().position(|byte| *byte == b'\\')?;
        from = at + if is_pair(json, at) { 2 * ESCAPE_BYTES } else { 2 };
        Some(at)
    })
}

fn is_pair(json: &[u8], at: usize) -> bool {
    unit_at(json, at).is_some_and(|unit| HIGH.contains(&unit))
        && unit_at(json, at + ESCAPE_BYTES).is_some_and(|unit| LOW.contains(&unit))
}

fn unit_at(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_halves_are_replaced() {
        let json = concat!(r#"["\ud83d", "\uD83D\uDE00\ude00é", "\\ud83d \\\ud83d\ud83d\ude00\n\udc80"]"#, "\n");
        let wanted = concat!(r#"["\ufffd", "\uD83D\uDE00\ufffdé", "\\ud83d \\\ufffd\ud83d\ude00\n\ufffd"]"#, "\n");
        assert_eq!(with_surrogates_repaired(json), wanted);
        let mut bytes = json.as_bytes().to_vec();
        repair_surrogates(&mut bytes);
        assert_eq!(bytes, wanted.as_bytes());
    }
}
