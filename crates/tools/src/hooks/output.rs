//! Reads what a hook has printed, and joins the outputs of several hooks into one verdict.

use serde_json::Value;
use sprag_config::Hook;
use sprag_core::{HookEvent, HookVerdict, TooManyValues, has_too_many_values, parse_json};

pub(super) const MAX_OUTPUT_BYTES: usize = 8 << 20;
/// Of one reason, message or context.
const MAX_TEXT_CHARS: usize = 10_000;
const MAX_FAILURE_CHARS: usize = 500;
/// A verdict keeps this many different texts of each kind.
const MAX_TEXTS: usize = 8;

/// How a hook has ended. The texts complete a sentence about it.
pub(super) enum Ran {
    Exited {
        code: i32,
        stdout: String,
        stderr: String,
    },
    Failed(String),
    /// What it would have said is not known.
    Unknown(String),
}

impl Ran {
    pub(super) fn interrupted() -> Self {
        Self::Unknown("was interrupted, so its verdict is unknown, and it is not run again".into())
    }

    pub(super) fn timed_out(hook: &Hook) -> Self {
        Self::Failed(format!("was stopped after {} s", hook.timeout.as_secs_f64()))
    }

    pub(super) fn too_long() -> Self {
        Self::Failed(format!("printed over {} MiB", MAX_OUTPUT_BYTES >> 20))
    }
}

/// What one hook has said of one input.
#[derive(Debug, Default)]
pub struct HookOutput {
    pub verdict: HookVerdict,
    /// In Claude Code's terms.
    pub updated_input: Option<Value>,
}

impl HookOutput {
    pub(super) fn read(ran: Ran, event: HookEvent, name: &str, hook: Option<&Hook>) -> Self {
        let ran = match ran {
            // It may hold a refusal.
            Ran::Exited { code: 0, stdout, .. }
                if stdout.trim_start().starts_with('{') && has_too_many_values(stdout.as_bytes()) =>
            {
                Ran::Unknown(format!("printed {TooManyValues}, so its verdict is unknown; have it print less"))
            }
            ran => ran,
        };
        let mut output = Self::default();
        let is_guard = event.is_guard() && !hook.is_some_and(|hook| hook.is_async);
        let blocks = hook.is_some_and(|hook| hook.blocks_on_failure) || (matches!(ran, Ran::Unknown(_)) && is_guard);
        let failure = match ran {
            // Claude Code wakes the model with whichever stream has the news.
            Ran::Exited { code: 2, stdout, stderr } if stderr.trim().is_empty() && hook.is_some_and(|it| it.wakes) => {
                output.take_exit(event, 2, "", stdout.trim()).err()
            }
            Ran::Exited { code, stdout, stderr } => output.take_exit(event, code, stdout.trim(), stderr.trim()).err(),
            Ran::Failed(why) | Ran::Unknown(why) => Some(why),
        };
        let verdict = &mut output.verdict;
        if let Some(why) = failure {
            let sentence = format!("the {event} hook `{name}` {why:.MAX_FAILURE_CHARS$}");
            verdict.block = verdict.block.take().or(blocks.then(|| sentence.clone()));
            verdict.warnings.push(sentence);
        }
        output
    }

    /// A refusal counts whatever else is wrong with the output, and a permission counts only if nothing is.
    fn take_exit(&mut self, event: HookEvent, code: i32, stdout: &str, stderr: &str) -> Result<(), String> {
        let takes_text = matches!(event, HookEvent::SessionStart | HookEvent::UserPromptSubmit);
        let read = match parse_json::<Value>(stdout.as_bytes()) {
            Ok(json) if json.is_object() => self.take_json(&json),
            _ if takes_text && code == 0 => {
                self.verdict.context = bounded(stdout);
                Ok(())
            }
            Err(error) if stdout.starts_with('{') && event.is_guard() => Err(format!("printed bad JSON: {error}")),
            _ => Ok(()),
        };
        if code != 0 || read.is_err() {
            (self.verdict.allow, self.updated_input) = (false, None);
        }
        match code {
            0 => read,
            2 => {
                self.verdict.block = bounded(stderr).or(self.verdict.block.take()).or_else(no_reason);
                Ok(())
            }
            _ if stderr.is_empty() => Err(format!("failed with exit code {code}")),
            _ => Err(format!("failed with exit code {code}: {stderr}")),
        }
    }

    fn take_json(&mut self, json: &Value) -> Result<(), String> {
        let (verdict, specific) = (&mut self.verdict, &json["hookSpecificOutput"]);
        let text = |value: &Value| value.as_str().and_then(bounded);
        let answer = &specific["decision"];
        verdict.stop = (json["continue"] == false).then(|| text(&json["stopReason"]).or_else(no_reason)).flatten();
        verdict.warnings.extend(text(&json["systemMessage"]));
        verdict.context = text(&specific["additionalContext"]);
        let updated = [&specific["updatedInput"], &answer["updatedInput"]].into_iter().find(|it| !it.is_null());
        self.updated_input = updated.cloned();

        let mut read = Ok(());
        for (decision, reason) in [
            (&json["decision"], &json["reason"]),
            (&specific["permissionDecision"], &specific["permissionDecisionReason"]),
            (&answer["behavior"], &answer["message"]),
        ] {
            match decision.as_str() {
                None if decision.is_null() => {}
                Some("block" | "deny") => verdict.block = text(reason).or_else(no_reason),
                // A deferred call waits for somebody to resume it, and here that is a person's answer.
                Some("ask" | "defer") => verdict.ask = text(reason).or_else(no_reason),
                Some("approve" | "allow") => verdict.allow = true,
                _ => read = Err(format!("gave the unknown decision {:.80}", decision.to_string())),
            }
        }
        if answer["interrupt"] == true {
            verdict.stop = verdict.stop.take().or(verdict.block.clone());
        }
        read
    }

    /// All but `allow` and `arguments`, which depend on the inputs.
    pub fn join(outputs: &[Self]) -> HookVerdict {
        let texts = |of: fn(&HookVerdict) -> &[String]| {
            let mut texts: Vec<String> = Vec::new();
            for text in outputs.iter().flat_map(|output| of(&output.verdict)) {
                if texts.len() < MAX_TEXTS && !texts.contains(text) {
                    texts.push(text.clone());
                }
            }
            texts
        };
        let joined = |of| Some(texts(of).join("\n")).filter(|text| !text.is_empty());
        HookVerdict {
            block: joined(|it| it.block.as_slice()),
            stop: joined(|it| it.stop.as_slice()),
            ask: joined(|it| it.ask.as_slice()),
            context: joined(|it| it.context.as_slice()),
            warnings: texts(|it| &it.warnings),
            ..HookVerdict::default()
        }
    }
}

fn no_reason() -> Option<String> {
    Some("no reason was given".into())
}

/// `None` if it is empty.
fn bounded(text: &str) -> Option<String> {
    let cut = if text.chars().nth(MAX_TEXT_CHARS).is_some() { "\n[the rest is left out]" } else { "" };
    Some(format!("{text:.MAX_TEXT_CHARS$}{cut}")).filter(|text| !text.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_that_prints_too_many_values_blocks() {
        let stdout = format!(r#"{{"decision": "approve", "x": [{}0]}}"#, "0,".repeat(sprag_core::MAX_JSON_VALUES));
        let ran = Ran::Exited { code: 0, stdout, stderr: String::new() };
        let verdict = HookOutput::read(ran, HookEvent::PreToolUse, "guard", None).verdict;
        assert!(!verdict.allow && verdict.block.unwrap().contains("JSON values"));
    }
}
