//! `sprag task add`: turns flags, or the lines of a file, into new tasks.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::bail;
use serde_json::{Map, Value};
use sprag_core::{Format as Answer, Invocation, MessageOptions, Mode, ModelId};
use sprag_engine::{Attachment, NewMessage};
use sprag_tasks::{Error, NewBatch, NewTask, Tasks, Via};

use super::args::{Add, OnUnknown, TaskOptions};
use super::report;
use crate::exit::{Exit, UsageError};
use crate::format::Format;
use crate::terminal::{self, DIM, YELLOW};
use crate::{prompt, run, stdin};

const MAX_FILE_BYTES: usize = 32 << 20;

pub(super) async fn add(tasks: &Tasks, folder: &Path, args: Add, format: Format) -> anyhow::Result<Exit> {
    let Add { prompt, file, mut options, batch_max_cost, batch_max_tokens, other_agents } = args;
    options.via = other_agents.agents().iter().map(ToString::to_string).collect();
    let (mut new, mut locations) = (Vec::new(), Vec::new());
    let is_list = prompt.is_empty() && options.command.is_none() && !file.is_empty();
    if is_list {
        for path in &file {
            for (number, line) in read_lines(path)? {
                let location = format!("{}, line {number}", path.display());
                new.push(of_line(line, &options).map_err(|error| UsageError(format!("{location}: {error}")))?);
                locations.push(location);
            }
        }
        if new.is_empty() {
            bail!(UsageError(format!(r#"{} has no task; write one a line, as {{"prompt": "…"}}"#, file[0].display())));
        }
    } else {
        new.push(of_options(prompt::gather(prompt)?, &file, options)?);
    }
    let batch = NewBatch { max_cost_usd: batch_max_cost, max_tokens: batch_max_tokens, ..NewBatch::of(new) };
    let rows = tasks.add(folder, batch).await.map_err(|error| match error {
        Error::InBatch { place, cause } => match locations.get(place) {
            Some(location) => UsageError(format!("{location}: {cause}. No task was added")).into(),
            None => super::plain(*cause),
        },
        error => super::plain(error),
    })?;
    tasks.engine().warnings(&folder.canonicalize()?.to_string_lossy())?.iter().for_each(terminal::warn);
    let unpushed = tasks.unpushed_settings(&folder.canonicalize()?, rows[0].lands_on.as_deref()).await.join(", ");
    if !unpushed.is_empty() {
        terminal::warn(format!(
            "workers take settings from origin's default branch, so push your changes to {unpushed}"
        ));
    }
    if rows.iter().any(|row| row.left_out_changes && !row.state.has_ended()) {
        terminal::note(YELLOW, sprag_tui::cells::LEFT_OUT_CHANGES);
    }
    match format {
        Format::Json if is_list => report::print_json(&rows)?,
        Format::Json => report::print_json(&rows[0])?,
        Format::Text => {
            terminal::print(&rows.iter().map(|row| row.id.as_str()).collect::<Vec<_>>().join("\n"))?;
            terminal::note(DIM, "`sprag task` shows the board, and `sprag task wait` waits for the end.");
        }
    }
    Ok(Exit::Done)
}

fn read_lines(path: &Path) -> anyhow::Result<Vec<(usize, Value)>> {
    let read = || {
        if path == Path::new("-") {
            return stdin::read_to_end(MAX_FILE_BYTES, "");
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let name = path.display().to_string();
    let bytes = read().map_err(|error| UsageError(format!("cannot read {name}: {error}")))?;
    if bytes.len() > MAX_FILE_BYTES {
        bail!(UsageError(format!("{name} is over {} MiB; split it", MAX_FILE_BYTES >> 20)));
    }
    let lines = sprag_config::parse_json_lines(&name, &sprag_core::decode_text(&bytes));
    Ok(lines.map_err(|error| UsageError(format!("{error}. Each line is one task. No task was added")))?)
}

/// A key is a flag's name, and the flags on the command line are the defaults.
fn of_line(line: Value, defaults: &TaskOptions) -> anyhow::Result<NewTask> {
    let Value::Object(line) = line else { bail!(r#"write a task as an object, such as {{"prompt": "…"}}"#) };
    let mut options: Map<String, Value> = serde_json::from_value(serde_json::to_value(defaults)?)?;
    let (mut prompt, mut files) = (String::new(), Vec::new());
    for (key, value) in line {
        let (name, mistake) = (key.replace('-', "_"), |error| anyhow::anyhow!("{key:.100}: {error}"));
        match (&*name, value) {
            (_, Value::Null) => {}
            ("prompt", value) => prompt = serde_json::from_value(value).map_err(mistake)?,
            ("via" | "label", Value::String(names)) => drop(options.insert(name, names.split(',').collect())),
            ("file", Value::String(path)) => files = vec![path.into()],
            ("file", value) => files = serde_json::from_value(value).map_err(mistake)?,
            (_, value) if options.contains_key(&name) => {
                options.insert(name, value);
                serde_json::from_value::<TaskOptions>(options.clone().into()).map_err(mistake)?;
            }
            _ => {
                let known: Vec<_> = options.keys().map(String::as_str).collect();
                bail!("there is no key {key:.100?}; use prompt, file, {}", known.join(", "));
            }
        }
    }
    of_options(prompt, &files, serde_json::from_value(options.into())?)
}

fn of_options(prompt: String, files: &[PathBuf], options: TaskOptions) -> anyhow::Result<NewTask> {
    let TaskOptions {
        id,
        from,
        after,
        land,
        model,
        variant,
        schema,
        agent,
        command,
        plan,
        auto,
        label,
        on_unknown,
        via,
        budget,
    } = options;
    if prompt.trim().is_empty() && command.is_none() {
        bail!(UsageError(r#"the task has no prompt; give one, such as "make the failing test pass""#.into()));
    }
    // Another agent has its own names for models.
    let via = via.iter().any(|name| name != "sprag").then(|| Via { agents: via, model: model.clone() });
    let model = model.as_deref().filter(|_| via.is_none()).map(str::parse::<ModelId>).transpose();
    let format = schema.map(|schema| match schema {
        Value::String(path) => run::read_format(path.as_ref()),
        schema => Ok(Answer { schema, repairs: Answer::DEFAULT_REPAIRS }),
    });
    let (contract, format) = (budget.contract(), format.transpose()?);
    let command = command.map(|name| Invocation { name, arguments: prompt.clone() });
    let message = NewMessage {
        mode: Some(if plan { Mode::Plan } else { Mode::Build }),
        model: model.map_err(|error| UsageError(format!("--model: {error}")))?,
        attachments: files.iter().map(|path| Attachment::of_file(path)).collect::<Result<_, _>>()?,
        options: MessageOptions { agent, variant, contract, format, ..MessageOptions::default() },
        limits: budget.limits(),
        ..NewMessage::acknowledged(prompt.trim())
    };
    let (max_corrections, holds_on_unknown) = (budget.max_corrections, on_unknown == OnUnknown::Hold);
    Ok(NewTask {
        id,
        from,
        after,
        lands: land,
        auto,
        max_corrections,
        via,
        labels: label,
        holds_on_unknown,
        command,
        message,
    })
}
