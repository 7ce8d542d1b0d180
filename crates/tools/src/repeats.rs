//! Shortens the output of a test run or a build, which prints the same source, stack and notes for each failure.

use std::collections::HashMap;
use std::fmt::Write;

/// Less would hardly pay for the note.
const MIN_FOLDED_LINES: usize = 2;
const MIN_FOLDED_BYTES: usize = 100;

/// Leaves out the middle of each run of lines that has occurred before. Its first and last lines stay, to show which
/// run it is, and the first copy of that first line is where the whole run can be read.
pub(crate) fn fold(output: &str) -> String {
    let lines: Vec<_> = output.split_inclusive('\n').collect();
    let (mut folded, mut first_copies, mut at) = (String::new(), HashMap::new(), 0);
    while let Some(line) = lines.get(at) {
        folded += line;
        let first_copy = *first_copies.entry(line).or_insert(at);
        let is_repeat = first_copy < at && !line.trim().is_empty();
        at += 1;
        if is_repeat {
            let same = lines[at..].iter().zip(&lines[first_copy + 1..]).take_while(|(now, before)| now == before);
            let run = &lines[at..at + same.count()];
            let middle = &run[..run.iter().rposition(|line| !line.trim().is_empty()).unwrap_or(0)];
            if middle.len() >= MIN_FOLDED_LINES && middle.iter().map(|it| it.len()).sum::<usize>() >= MIN_FOLDED_BYTES {
                let _ = write!(folded, "[{} lines as above]\n{}", middle.len(), run[middle.len()]);
                at += middle.len() + 1;
            }
        }
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A lower-case letter stands for a long line, `_` for a blank one, and a digit for a note.
    fn text(lines: &str) -> String {
        let line = |letter: char| match letter {
            '_' => "\n".into(),
            '0'..='9' => format!("[{letter} lines as above]\n"),
            'a'..='z' => format!("{}\n", letter.to_string().repeat(60)),
            _ => format!("{letter}\n"),
        };
        lines.chars().map(line).collect()
    }

    #[test]
    fn only_the_middle_of_a_long_repeat_is_left_out() {
        for (output, expected) in [
            ("", ""),
            ("abcdXabcdY", "abcdXa2dY"),
            ("abcd__Xabcd__", "abcd__Xa2d__"),
            ("_abcdX_abcd", "_abcdX_a2d"),
            ("aaaaaaaaX", "aa5aX"),
            ("abcXabc", "abcXabc"),
            ("ABCDEXABCDE", "ABCDEXABCDE"),
            ("abcdeabXde", "abcdeabXde"),
        ] {
            assert_eq!(fold(&text(output)), text(expected), "{output}");
        }
    }
}
