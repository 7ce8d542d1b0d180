//! What the program prints of itself: `sprag completions`, `sprag man` and `sprag schema`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::exit::Exit;
use crate::{examples, terminal};

#[derive(clap::Subcommand)]
pub(crate) enum Manual {
    /// Print a script that completes commands and flags in your shell
    Completions {
        /// The shell that reads the script
        shell: Shell,
    },
    /// Print the manual page, or write one for each command
    Man {
        /// Write the pages into this folder
        #[arg(long, value_name = "DIR")]
        dir: Option<PathBuf>,
    },
    /// Print the JSON Schema of sprag.json, for editors
    Schema,
}

/// `root` describes the whole command line.
pub(crate) fn run(command: Manual, mut root: Command) -> anyhow::Result<Exit> {
    let mut text = Vec::new();
    match command {
        Manual::Completions { shell } => clap_complete::generate(shell, &mut root, "sprag", &mut text),
        Manual::Schema => text.extend(sprag_config::SCHEMA.bytes()),
        Manual::Man { dir: None } => page(&built(root), "sprag", &mut text)?,
        Manual::Man { dir: Some(dir) } => {
            let pages = std::fs::create_dir_all(&dir).and_then(|()| write_pages(&built(root), "sprag", &dir));
            let pages = pages.with_context(|| format!("cannot write to {}; name another --dir", dir.display()))?;
            write!(text, "Wrote {pages} pages to {}.", dir.display())?;
        }
    }
    terminal::print(String::from_utf8_lossy(&text).trim_end())?;
    Ok(Exit::Done)
}

fn built(root: Command) -> Command {
    let mut root = root.disable_help_subcommand(true);
    root.build();
    root
}

/// Returns how many it wrote. `path` is what a user types, such as `sprag session undo`.
fn write_pages(command: &Command, path: &str, dir: &Path) -> io::Result<usize> {
    let mut text = Vec::new();
    page(command, path, &mut text)?;
    std::fs::write(dir.join(format!("{}.1", path.replace(' ', "-"))), text)?;
    let visible = command.get_subcommands().filter(|sub| !sub.is_hide_set());
    visible.map(|sub| write_pages(sub, &format!("{path} {}", sub.get_name()), dir)).chain([Ok(1)]).sum()
}

fn page(command: &Command, path: &str, out: &mut Vec<u8>) -> io::Result<()> {
    let man = Man::new(command.clone()).title(path.replace(' ', "-").to_uppercase());
    let man = man.source(concat!("sprag ", env!("CARGO_PKG_VERSION"))).manual("Sprag Manual");
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_description_section(out)?;
    man.render_options_section(out)?;
    if command.has_subcommands() {
        man.render_subcommands_section(out)?;
    }
    writeln!(out, ".SH EXAMPLES")?;
    for (meaning, line) in examples::of(path) {
        writeln!(out, ".PP\n{}:\n.RS\n.nf\n{}\n.fi\n.RE", escape(meaning), escape(line))?;
    }
    match path.rsplit_once(' ') {
        Some((parent, _)) => writeln!(out, ".SH \"SEE ALSO\"\n.BR {} (1)", escape(&parent.replace(' ', "-"))),
        None => writeln!(out, ".SH \"EXIT STATUS\"\n{}", escape(examples::EXIT_CODES)),
    }
}

/// So that a command can be copied from the page as it was written.
fn escape(text: &str) -> String {
    let text = text.replace('\\', r"\e").replace('-', r"\-").replace('\'', r"\(aq").replace('~', r"\(ti");
    format!(r"\&{text}")
}
