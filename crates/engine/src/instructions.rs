//! Adds a subfolder's instructions, or a rule with `paths`, to the result of the first call that reads or edits a file
//! to which they apply.

use sprag_config::{Environment, nested_instructions};
use sprag_core::{Call, CallStatus, Intent, Outcome, ToolDetail};
use sprag_process::descriptors::retry_in_shortage;

use crate::Error;
use crate::turn_config::TurnConfig;
use crate::turn_log::TurnLog;

/// Further files of one patch bring no instructions.
const MAX_FILES: usize = 100;

pub(crate) async fn add(
    log: TurnLog<'_>,
    config: &TurnConfig,
    env: &Environment,
    call: &Call,
    outcome: &mut Outcome,
) -> Result<(), Error> {
    let root = env.project_dir(config.tools.workspace.root());
    let files: Vec<_> = match (&outcome.detail, &call.intent) {
        (ToolDetail::Read { seen, .. }, _) => vec![root.join(&seen.path)],
        (_, Some(Intent::Edit { changes, .. })) if outcome.status == CallStatus::Completed => {
            changes.iter().take(MAX_FILES).map(|change| root.join(&change.path)).collect()
        }
        _ => return Ok(()),
    };
    let is_read = matches!(outcome.detail, ToolDetail::Read { .. });
    let mut added = Vec::new();
    for file in &files {
        let nested = match retry_in_shortage(|| nested_instructions(root, file, &config.settings, env)).await {
            Ok(nested) => nested,
            Err(error) if is_read => {
                let text = format!("The instructions for this folder could not be read, so try again. {error}");
                *outcome = Outcome::new(CallStatus::Failed, text);
                return Ok(());
            }
            // The edit has been made, so it must not be reported as failed. The next call brings them.
            Err(_) => break,
        };
        for found in nested.into_iter().filter(|found| !files.contains(&found.path)) {
            let name = found.path.display().to_string();
            let is_known = log.lock().await?.outcomes_in_view().any(|earlier| earlier.loaded().contains(&name));
            if !is_known && !added.contains(&name) {
                let which = if is_read { "files like this one" } else { "this change and others like it" };
                outcome.text += &format!(
                    "\n<note>For {which}, follow these instructions from {name}:\n{}\n</note>",
                    found.text.trim()
                );
                added.push(name);
            }
        }
    }
    match &mut outcome.detail {
        ToolDetail::Read { loaded, .. } => *loaded = added,
        detail if !added.is_empty() => *detail = ToolDetail::Edit { loaded: added },
        _ => {}
    }
    Ok(())
}
