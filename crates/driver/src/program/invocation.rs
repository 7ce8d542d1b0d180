//! Turns a task into a program's command line.

use std::io::{self, Write};
use std::process::Stdio;

use sprag_engine::Environment;
use tempfile::{NamedTempFile, TempPath};
use tokio::process::Command;

use super::{Args, Description, PromptBy, SchemaBy, project_files, strict};
use crate::retry::AttemptError;
use crate::{Task, child, structured};

/// A larger schema goes in the prompt. Linux takes 128 KiB in one argument.
const MAX_ARGUMENT_BYTES: usize = 100 * 1024;

pub(super) struct Invocation {
    pub(super) command: Command,
    pub(super) is_schema_strict: bool,
    pub(super) note: Option<String>,
    /// Private to the user, and removed with this.
    files: Vec<TempPath>,
}

impl Invocation {
    pub(super) fn new(program: &Description, task: &Task, env: &Environment) -> Result<Self, AttemptError> {
        let command = child::command(program.name, &task.directory, env);
        let mut this = Self { command, is_schema_strict: false, note: None, files: Vec::new() };
        let mut prompt = task.prompt.clone();

        this.command.args(program.always);
        if task.auto {
            this.command.args(program.auto);
        }
        if let Some(trust) = &task.trust
            && let Some(trusted) = project_files::trusted_instructions(program, trust)?
        {
            this.command.args(program.project_files.ignore_flags);
            this.note = Some(trusted.note);
            prompt.insert_str(0, &trusted.instructions);
        }
        this.add_choice("model", program.model, task.model.as_deref())?;
        this.add_choice("effort", program.effort, task.effort.as_deref())?;
        this.add_request(program, task, prompt).map_err(|error| {
            AttemptError::refused(format!("cannot write a temporary file for {}: {error}; check TMPDIR", program.name))
        })?;
        this.add_choice("session", program.session, task.session.as_deref())?;
        Ok(this)
    }

    /// Not every program takes `--flag=value`, so a value that could pass for a flag is refused.
    fn add_choice(&mut self, what: &str, args: Args, value: Option<&str>) -> Result<(), AttemptError> {
        let Some(value) = value else { return Ok(()) };
        if value.is_empty() || value.starts_with('-') || value.contains(char::is_control) {
            return Err(AttemptError::refused(format!(
                "{value:?} cannot be the {what}; give a name on one line that does not begin with a dash"
            )));
        }
        self.add(args, value);
        Ok(())
    }

    fn add_request(&mut self, program: &Description, task: &Task, mut prompt: String) -> io::Result<()> {
        if let Some(schema) = &task.schema {
            // Providers take only an object as the arguments of a call, or as a strict format.
            let by = if schema["type"] == "object" { program.schema } else { SchemaBy::Prompt };
            let text = schema.to_string();
            match by {
                SchemaBy::Argument(args) if text.len() <= MAX_ARGUMENT_BYTES => self.add(args, &text),
                SchemaBy::StrictFile(args) if let Some(strict) = strict::to_strict(schema) => {
                    self.add_file(args, &strict.to_string())?;
                    self.is_schema_strict = true;
                }
                _ => prompt = structured::in_prompt(&prompt, schema),
            }
        }
        let stdin = match program.prompt {
            // A file, unlike a pipe, needs nobody to feed it.
            PromptBy::Stdin => file_with(&prompt)?.reopen()?.into(),
            PromptBy::File(args) => self.add_file(args, &prompt).map(|()| Stdio::null())?,
        };
        self.command.stdin(stdin);
        Ok(())
    }

    fn add_file(&mut self, args: Args, text: &str) -> io::Result<()> {
        let path = file_with(text)?.into_temp_path();
        self.add(args, &path.to_string_lossy());
        self.files.push(path);
        Ok(())
    }

    fn add(&mut self, args: Args, value: &str) {
        self.command.args(args.iter().map(|arg| arg.replace("{}", value)));
    }
}

fn file_with(text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::with_prefix("sprag-")?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}
