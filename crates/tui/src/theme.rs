//! The styles. They use the terminal's own palette, and only those of its colours that read well on light and on dark.

use ratatui::style::Style;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dim();
pub(crate) const ITALIC: Style = Style::new().italic();
pub(crate) const MUTED: Style = Style::new().dim().italic();
pub(crate) const ACCENT: Style = Style::new().cyan();
pub(crate) const HIGHLIGHT: Style = Style::new().cyan().bold();
pub(crate) const GOOD: Style = Style::new().green();
pub(crate) const BAD: Style = Style::new().red();
pub(crate) const NOTICE: Style = Style::new().magenta();

/// How long each frame of the spinner stays.
pub(crate) const SPINNER_INTERVAL: std::time::Duration = std::time::Duration::from_millis(100);

pub(crate) fn spinner(elapsed: std::time::Duration) -> &'static str {
    const FRAMES: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
    FRAMES[(elapsed.as_millis() / SPINNER_INTERVAL.as_millis()) as usize % FRAMES.len()]
}
