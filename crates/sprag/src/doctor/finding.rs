//! What a check found, and how that is printed.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::exit::Exit;
use crate::format::Format;
use crate::terminal::{self, BOLD, DIM, GREEN, RED, YELLOW, counted};

const AREA_WIDTH: usize = 12;
const STATUS_WIDTH: usize = 9;

pub(crate) struct Finding {
    status: Status,
    message: String,
    /// `None` where the message names the way out itself.
    remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Ok,
    /// Not in use, or not checked.
    Skipped,
    /// Sprag works, but not as well as it could or as it was asked to.
    Warning,
    Broken,
}

impl Finding {
    pub(crate) fn ok(message: impl ToString) -> Self {
        Self::new(Status::Ok, message)
    }

    pub(crate) fn skipped(message: impl ToString) -> Self {
        Self::new(Status::Skipped, message)
    }

    pub(crate) fn warning(message: impl ToString) -> Self {
        Self::new(Status::Warning, message)
    }

    pub(crate) fn broken(message: impl ToString) -> Self {
        Self::new(Status::Broken, message)
    }

    pub(crate) fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    fn new(status: Status, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), remedy: None }
    }

    fn as_json(&self, area: &str) -> Value {
        json!({"area": area, "status": self.status.word(), "message": self.message, "remedy": self.remedy})
    }

    fn as_text(&self, area: &str) -> String {
        let style = match self.status {
            Status::Ok => GREEN,
            Status::Skipped => DIM,
            Status::Warning => YELLOW,
            Status::Broken => RED,
        };
        let remedy = self.remedy.as_ref().map(|remedy| format!("\n→ {remedy}")).unwrap_or_default();
        let margin = format!("\n{}", " ".repeat(AREA_WIDTH + STATUS_WIDTH));
        let text = terminal::escape_controls(&format!("{}{remedy}", self.message.trim_end())).replace('\n', &margin);
        format!("{BOLD}{area:AREA_WIDTH$}{BOLD:#}{style}{:STATUS_WIDTH$}{style:#}{text}", self.status.word())
    }
}

impl Status {
    fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Skipped => "skipped",
            Self::Warning => "warning",
            Self::Broken => "broken",
        }
    }
}

pub(crate) struct Findings {
    format: Format,
    findings: Vec<(&'static str, Finding)>,
}

impl Findings {
    pub(crate) fn new(format: Format) -> Self {
        Self { format, findings: Vec::new() }
    }

    /// Text is printed at once, since a later check may take a while.
    pub(crate) fn add(&mut self, area: &'static str, findings: impl IntoIterator<Item = Finding>) -> io::Result<()> {
        for (index, finding) in findings.into_iter().enumerate() {
            if self.format == Format::Text {
                print_styled(&finding.as_text(if index == 0 { area } else { "" }))?;
            }
            self.findings.push((area, finding));
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> io::Result<Exit> {
        let number = |status| self.findings.iter().filter(|(_, finding)| finding.status == status).count();
        let (broken, warnings) = (number(Status::Broken), number(Status::Warning));
        let summary = match self.format {
            Format::Json => {
                let checks: Vec<_> = self.findings.iter().map(|(area, finding)| finding.as_json(area)).collect();
                format!("{:#}", json!({"ok": broken == 0, "checks": checks}))
            }
            Format::Text if broken + warnings == 0 => "\nAll is well.".into(),
            Format::Text => format!("\n{broken} broken, {}.", counted(warnings, "warning")),
        };
        terminal::print(&summary)?;
        Ok(if broken == 0 { Exit::Done } else { Exit::Failed })
    }
}

fn print_styled(line: &str) -> io::Result<()> {
    writeln!(anstream::stdout(), "{line}")
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}
