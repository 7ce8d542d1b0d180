//! `sprag session import`

mod opencode;
mod own;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use sprag_core::{Baseline, Session};
use sprag_engine::{Engine, Imported, PastSession};

use crate::exit::Usage;
use crate::export::FORMAT;
use crate::terminal::{self, PLAIN};

const MAX_EXPORT_BYTES: u64 = 512 << 20;
/// A byte order mark or a line of progress may come before the JSON.
const MAX_PREAMBLE_BYTES: usize = 4096;
const NOT_AN_EXPORT: &str =
    "it is not an export; make one with `sprag session export --format json > FILE` or `opencode export ID > FILE`";

/// Enough of an export to tell whose it is.
#[derive(Deserialize)]
struct Outline {
    format: Option<Value>,
    info: Option<IgnoredAny>,
    messages: Option<IgnoredAny>,
}

pub(crate) async fn import(engine: &Engine, file: &Path, folder: &Path) -> anyhow::Result<()> {
    let project = engine.open_project(folder).await?;
    let name = if file == "-" { "the input".into() } else { file.display().to_string() };
    let family = read(file)
        .and_then(parse)
        .map_err(|error| Usage(format!("cannot import {name}: {}", sprag_core::describe(error.as_ref()))))?;
    let Imported { session, is_new } =
        engine.import(&project, Baseline::Trusting, family).await.with_context(|| format!("cannot import {name}"))?;
    let (id, title) = (session.id(), session.inspect(Session::summary).await?.title);
    let note = if is_new {
        format!("Imported \"{title:.60}\". Continue it with `sprag run -s {id}`.")
    } else {
        format!("\"{title:.60}\" is here already. To replace it, run `sprag session delete {id}` and import again.")
    };
    terminal::note(PLAIN, &note);
    Ok(terminal::print(id.as_str())?)
}

fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    let too_large = || anyhow!("it is over {} MiB; export a fork with fewer turns", MAX_EXPORT_BYTES >> 20);
    let source: Box<dyn Read> = if file != "-" {
        let file = File::open(file).map_err(|error| anyhow!("{error}; name the file that an export was saved to"))?;
        if file.metadata()?.len() > MAX_EXPORT_BYTES {
            return Err(too_large());
        }
        Box::new(file)
    } else if io::stdin().is_terminal() {
        bail!("nothing is piped in; try `opencode export ID | sprag session import -`")
    } else {
        Box::new(io::stdin())
    };
    let mut bytes = Vec::new();
    source.take(MAX_EXPORT_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_EXPORT_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn parse(mut json: Vec<u8>) -> anyhow::Result<Vec<PastSession>> {
    if json.starts_with(b"\xff\xfe") || json.starts_with(b"\xfe\xff") {
        bail!("it is UTF-16; save it as UTF-8");
    }
    let start = json.iter().take(MAX_PREAMBLE_BYTES + 1).position(|byte| *byte == b'{').context(NOT_AN_EXPORT)?;
    // Blanked, not cut, so that an error names the right line.
    json[..start].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    sprag_bridge::mend_surrogates(&mut json);
    match serde_json::from_slice(&json) {
        Ok(Outline { format: Some(format), .. }) if format == FORMAT => own::read(&json),
        Ok(Outline { info: Some(_), messages: Some(_), .. }) => Ok(vec![opencode::read(&json)?]),
        Ok(_) => bail!(NOT_AN_EXPORT),
        Err(error) if error.is_eof() => {
            bail!("it is cut off at line {}; export it again, straight into a file", error.line())
        }
        Err(error) => bail!("{error}, so {NOT_AN_EXPORT}"),
    }
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> anyhow::Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        anyhow!("{:.300}; export it again, or upgrade Sprag if a newer program wrote it", error.to_string())
    })
}
