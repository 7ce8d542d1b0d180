//! Reads a script for the commands that it can run.
//!
//! The reader may see a command that will not run, but must not miss one that will. Whatever it is unsure of, such as
//! syntax that versions of bash disagree on, is opaque. It makes one pass and builds no tree: general parsers backtrack
//! and recurse without bound, and take text that they do not understand for data.

mod command;
mod expansion;
mod extra_needs;
mod grammar;
mod options;
mod quoting;
mod remember;
mod scanner;
mod word;
mod wrappers;

use sprag_core::{Need, Subject};

use self::command::Command;
use self::scanner::{Dialect, Scanner};

/// How deep constructs, substitutions and wrappers may nest. Past this or any limit below, the script is opaque.
const MAX_DEPTH: usize = 48;
/// How many subjects a script may have, repeats included. Each is judged, and may be shown and stored.
const MAX_SUBJECTS: usize = 2000;
/// How much text may be read. Each subject and here-document counts again, as does a script given to a wrapper.
const MAX_READ_BYTES: usize = 4 << 20;

/// The `bash` need of `script`: every command that it can run.
pub fn need_of(script: &str) -> Need {
    read(script).need
}

/// All that `script` needs permission for: what single commands need besides, such as a forced push, and then `bash`.
pub fn needs_of(script: &str) -> Vec<Need> {
    let Reading { need, mut extra_needs, .. } = read(script);
    extra_needs.push(need);
    extra_needs
}

/// Whether `script` starts something with `&` and does not wait for it. Further lines can be added to such a script.
pub fn leaves_children(script: &str) -> bool {
    let mut reading = Reading::new();
    let waits = |subject: &Subject| subject.spelling.text.split(' ').next() == Some("wait");
    script.contains('&')
        && !script.ends_with('\\')
        && reading.script(script, Dialect::Bash).is_ok()
        && reading.has_ampersand
        && !reading.need.subjects.iter().any(waits)
}

fn read(script: &str) -> Reading {
    let mut reading = Reading::new();
    // What was found before an error stays, because bash runs the lines before one.
    if reading.script(script, Dialect::Bash).is_err() {
        reading.need.subjects.push(Subject::opaque(script));
    }
    // A need without subjects would pass any rules.
    if reading.need.subjects.is_empty() {
        reading.need.subjects.push(Subject::exact(script));
    }
    reading
}

/// The rest of the script cannot be read with confidence.
struct Unreadable;

type Read<T = ()> = Result<T, Unreadable>;

fn require(condition: bool) -> Read {
    if condition { Ok(()) } else { Err(Unreadable) }
}

/// What has been found so far, and what is left of the limits.
struct Reading {
    need: Need,
    extra_needs: Vec<Need>,
    has_ampersand: bool,
    depth: usize,
    subjects_left: usize,
    bytes_left: usize,
}

impl Reading {
    fn new() -> Self {
        Self {
            need: Need { permission: "bash".into(), subjects: Vec::new(), remember: Vec::new() },
            extra_needs: Vec::new(),
            has_ampersand: false,
            depth: 0,
            subjects_left: MAX_SUBJECTS,
            bytes_left: MAX_READ_BYTES,
        }
    }

    fn script(&mut self, text: &str, dialect: Dialect) -> Read {
        Scanner::new(text, dialect, self)?.script()
    }

    /// Adds a command and whatever it runs in turn.
    fn command(&mut self, command: &Command, dialect: Dialect) -> Read {
        self.descend()?;
        match command.subject() {
            Some(subject) => {
                let pattern = remember::family(command).or_else(|| remember::word_for_word(&subject));
                if let Some(permission) = extra_needs::permission(command) {
                    let remember = remember::word_for_word(&subject).into_iter().collect();
                    self.extra_needs.push(Need {
                        permission: permission.into(),
                        subjects: vec![subject.clone()],
                        remember,
                    });
                }
                self.add(subject, pattern)?;
                wrappers::read_wrapped(command, dialect, self)?;
            }
            None => self.opaque(&command.text())?,
        }
        self.depth -= 1;
        Ok(())
    }

    fn opaque(&mut self, text: &str) -> Read {
        self.add(Subject::opaque(text), None)
    }

    /// Adds a construct that is no command, but has an effect of its own.
    fn exact(&mut self, text: &str) -> Read {
        let subject = Subject::exact(text);
        let pattern = remember::word_for_word(&subject);
        self.add(subject, pattern)
    }

    fn add(&mut self, subject: Subject, pattern: Option<String>) -> Read {
        self.subjects_left = self.subjects_left.checked_sub(1).ok_or(Unreadable)?;
        self.spend(subject.spelling.text.len())?;
        if !self.need.subjects.contains(&subject) {
            self.need.remember.extend(pattern.filter(|pattern| !self.need.remember.contains(pattern)));
            self.need.subjects.push(subject);
        }
        Ok(())
    }

    /// The caller undoes this when it succeeds. An error ends the whole reading.
    fn descend(&mut self) -> Read {
        self.depth += 1;
        require(self.depth <= MAX_DEPTH)
    }

    fn spend(&mut self, bytes: usize) -> Read {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(Unreadable)?;
        Ok(())
    }
}
