//! Rule patterns: `*` is any text, `?` is one character, and a trailing ` *` also matches nothing at all.

/// Runs the pattern over `text` and says which of its positions can be reached. Never backtracks.
fn reachable(pattern: &[char], text: &str) -> Vec<bool> {
    let pass_stars = |at: &mut [bool]| {
        for (i, _) in pattern.iter().enumerate().filter(|(_, c)| **c == '*') {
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

pub(super) fn matches(pattern: &str, text: &str) -> bool {
    if pattern == "*" || pattern == text {
        return true;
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
