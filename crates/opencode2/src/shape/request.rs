//! Permission requests and their rules, and questions, which OpenCode 2 asks as forms.

use serde_json::{Map, Value, json};
use sprag_core::{Call, Question, QuestionId, Request, Rule};
use sprag_opencode::shared::{CallAt, View, patches};

use super::tool::tool_name;

pub(crate) fn ruleset(rules: &[Rule]) -> Vec<Value> {
    let rule = |it: &Rule| json!({"action": tool_name(&it.permission), "resource": it.pattern, "effect": it.action});
    rules.iter().map(rule).collect()
}

pub(crate) fn permissions(view: &View) -> Vec<Value> {
    view.session.pending_requests().filter_map(|it| Some(permission(&view.find_call(&it.call)?, it))).collect()
}

/// It holds what the first line's request does, under other names.
pub(crate) fn permission(at: &CallAt, request: &Request) -> Value {
    let mut first = at.permission(request);
    let mut metadata = first["metadata"].take();
    if !request.changes.is_empty() {
        // The TUI draws the first file alone, and a person must see all that they allow.
        let mut files = patches(&request.changes, request.diff.as_deref());
        if let [one, _, ..] = &mut files[..] {
            one["patch"] = all_hunks(request).into();
        }
        metadata["files"] = files.into();
    }
    json!({
        "id": request.id,
        "sessionID": at.view.session.id,
        "action": first["permission"].as_str().map(tool_name),
        "resources": first["patterns"],
        "save": first["always"],
        "metadata": metadata,
        "source": {"type": "tool", "messageID": at.step.id, "id": at.call().id},
    })
}

/// One file's patch, with the hunks of all, and before each file's a line of context that names it.
fn all_hunks(request: &Request) -> String {
    let mut joined = String::from("--- a\n+++ b\n");
    for file in patches(&request.changes, request.diff.as_deref()) {
        let [name, status, patch] = ["file", "status", "patch"].map(|field| file[field].as_str().unwrap_or_default());
        joined += &format!("@@ -1,1 +1,1 @@\n {} ({status})\n", name.escape_debug());
        joined.extend(patch.split_inclusive('\n').skip_while(|line| !line.starts_with("@@")));
    }
    joined
}

pub(crate) fn forms(view: &View) -> Vec<Value> {
    let open = |call: &Call| {
        let (id, questions) = call.open_questions()?;
        Some(form(&view.find_call(&call.id)?, id, questions))
    };
    view.session.open_calls().filter_map(open).collect()
}

pub(crate) fn form(at: &CallAt, id: &QuestionId, questions: &[Question]) -> Value {
    json!({
        "id": form_id(id),
        "sessionID": at.view.session.id,
        "title": "Questions",
        "metadata": {"kind": "question", "tool": {"messageID": at.step.id, "id": at.call().id}},
        "fields": Vec::from_iter(questions.iter().enumerate().map(field)),
    })
}

pub(crate) fn form_id(id: &QuestionId) -> String {
    format!("frm_{id}")
}

pub(crate) fn question_id(form: &str) -> Option<QuestionId> {
    form.strip_prefix("frm_")?.parse().ok()
}

fn field((place, question): (usize, &Question)) -> Value {
    let options =
        question.options.iter().map(|it| json!({"value": it.label, "label": it.label, "description": it.description}));
    json!({
        "key": format!("q{place}"),
        "type": if question.multiple { "multiselect" } else { "string" },
        "title": question.header,
        "description": question.question,
        "options": Vec::from_iter(options),
        "custom": true,
    })
}

pub(crate) fn form_answer(questions: &[Question], answers: &[Vec<String>]) -> Map<String, Value> {
    let answer = |(place, (question, chosen)): (usize, (&Question, &Vec<String>))| {
        (format!("q{place}"), if question.multiple { json!(chosen) } else { chosen.join(", ").into() })
    };
    questions.iter().zip(answers).enumerate().map(answer).collect()
}
