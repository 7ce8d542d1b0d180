//! Permission requests and their rules, and questions, which OpenCode 2 asks as forms.

use serde_json::{Map, Value, json};
use sprag_core::{Call, Question, QuestionId, Request, Rule};
use sprag_opencode::shared::{CallAt, Permission, View, patches};

use super::tool::tool_name;

pub(crate) fn ruleset(rules: &[Rule]) -> Vec<Value> {
    let rule = |it: &Rule| json!({"action": tool_name(&it.permission), "resource": it.pattern, "effect": it.action});
    rules.iter().map(rule).collect()
}

pub(crate) fn permissions(view: &View) -> Vec<Value> {
    view.session.pending_requests().filter_map(|it| Some(permission(&view.find_call(&it.call)?, it))).collect()
}

pub(crate) fn permission(at: &CallAt, request: &Request) -> Value {
    let Permission { name, patterns, always, mut metadata } = Permission::of(at, request);
    let mut files = patches(&request.changes, request.diff.as_deref());
    if let Some(first) = files.first_mut() {
        // The dialog draws this patch alone.
        first["patch"] = metadata["diff"].as_str().unwrap_or_default().into();
        metadata["files"] = files.into();
    }
    json!({
        "id": request.id,
        "sessionID": at.view.session.id,
        "action": tool_name(&name),
        "resources": patterns,
        "save": always,
        "metadata": metadata,
        "source": {"type": "tool", "messageID": at.step.id, "id": at.call().id},
    })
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
