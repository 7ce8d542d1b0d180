//! A hook's output: a refusal always counts, a failed hook permits nothing, and every text is bounded.

#![no_main]

#[path = "../../crates/tools/src/hooks/output.rs"]
#[expect(dead_code, reason = "only the reading is used")]
mod output;

use output::{HookOutput, Ran};
use serde_json::Value;
use sprag_core::HookEvent;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (stdout, stderr) = text.split_once('\0').unwrap_or((text, ""));
    let json: Value = serde_json::from_str(stdout).unwrap_or_default();
    let specific = &json["hookSpecificOutput"];
    let decisions = [&json["decision"], &specific["permissionDecision"], &specific["decision"]["behavior"]];
    let says = |words: [&str; 2]| decisions.iter().any(|it| it.as_str().is_some_and(|it| words.contains(&it)));
    for event in [HookEvent::PreToolUse, HookEvent::UserPromptSubmit, HookEvent::Stop] {
        for code in 0..=2 {
            let ran = Ran::Exited { code, stdout: stdout.into(), stderr: stderr.into() };
            let output = HookOutput::read(ran, event, "name", None);
            let verdict = &output.verdict;
            assert!(verdict.block.is_some() || (code != 2 && !says(["block", "deny"])), "a refusal is lost");
            assert!(code == 0 || (!verdict.allow && output.updated_input.is_none()), "a failed hook permits");
            assert!(!verdict.allow || !json.is_object() || says(["allow", "approve"]), "nothing permits it");
            let joined = HookOutput::join(&[output]);
            let mut texts = [joined.block, joined.stop, joined.ask, joined.context].into_iter().flatten();
            assert!(texts.all(|text| !text.trim().is_empty() && text.chars().count() < 10_100));
        }
    }
});
