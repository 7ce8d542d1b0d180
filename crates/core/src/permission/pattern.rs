//! Rule patterns: `*` is any text, `?` is one character, and a trailing ` *` also matches nothing at all.

/// Stands for any text without a slash, in patterns that are translated from globs. No path can hold it.
pub const WITHIN_NAME: char = '\0';
/// The same for exactly one character.
pub const NAME_CHAR: char = '\u{1}';

/// Runs the pattern over `text` and says which of its positions can be reached. Never backtracks.
fn reachable(pattern: &[char], text: &str) -> Vec<bool> {
    let pass_stars = |at: &mut [bool]| {
        for (i, _) in pattern.iter().enumerate().filter(|(_, c)| matches!(**c, '*' | WITHIN_NAME)) {
            at[i + 1] |= at[i];
        }
    };
    let mut at = vec![false; pattern.len() + 1];
    let mut next = at.clone();
    at[0] = true;
    pass_stars(&mut at);
    for found in text.chars() {
        next.fill(false);
        for (i, &wanted) in pattern.iter().enumerate().filter(|(i, _)| at[*i]) {
            match wanted {
                '*' => next[i] = true,
                WITHIN_NAME => next[i] |= found != '/',
                NAME_CHAR => next[i + 1] |= found != '/',
                _ => next[i + 1] |= wanted == '?' || wanted == found,
            }
        }
        pass_stars(&mut next);
        std::mem::swap(&mut at, &mut next);
        if !at.contains(&true) {
            break;
        }
    }
    at
}

pub fn matches(pattern: &str, text: &str) -> bool {
    if pattern == "*" || pattern == text {
        return true;
    }
    // A search asks this of every file, and most texts lack one of the pattern's literal parts.
    let mut literals = pattern.strip_suffix(" *").unwrap_or(pattern).split(['*', '?', WITHIN_NAME, NAME_CHAR]);
    if !literals.all(|literal| literal.is_empty() || text.contains(literal)) {
        return false;
    }
    let chars: Vec<char> = pattern.chars().collect();
    let at = reachable(&chars, text);
    at[chars.len()] || (pattern.ends_with(" *") && at[chars.len() - 2])
}

/// Whether the pattern matches whatever follows `stem`.
pub(super) fn matches_every_ending(pattern: &str, stem: &str) -> bool {
    let chars: Vec<char> = pattern.chars().collect();
    pattern.ends_with('*') && reachable(&chars, stem)[chars.len()]
}

/// Whether some text that begins with `stem` matches. The unknown part may also expand to nothing.
pub(super) fn matches_some_ending(pattern: &str, stem: &str) -> bool {
    reachable(&pattern.chars().collect::<Vec<_>>(), stem).contains(&true) || matches(pattern, stem.trim_end())
}

/// Whether some text might match both. Only what stands before the first wildcard and after the last is compared.
pub(super) fn may_overlap(one: &str, other: &str) -> bool {
    fn ends(pattern: &str) -> Option<(&str, &str)> {
        Some((pattern.split_once(['*', '?'])?.0, pattern.rsplit_once(['*', '?'])?.1))
    }
    let (Some((start, end)), Some((other_start, other_end))) = (ends(one), ends(other)) else {
        return matches(one, other) || matches(other, one);
    };
    (start.starts_with(other_start) || other_start.starts_with(start))
        && (end.ends_with(other_end) || other_end.ends_with(end))
}
