//! Permission requests and questions.

use serde_json::{Value, json};
use sprag_core::{EXTERNAL, Need, Question, QuestionId, Request, Turn};

use super::fields::without_nulls;
use super::tool::CallAt;
use super::view::View;

impl View<'_> {
    pub(crate) fn permissions(&self) -> Vec<Value> {
        self.session
            .pending_requests()
            .filter_map(|request| Some(self.find_call(&request.call)?.permission(request)))
            .collect()
    }

    pub(crate) fn questions(&self) -> Vec<Value> {
        let open = self.session.current_turn().into_iter().flat_map(Turn::open_calls);
        open.filter_map(|call| self.find_call(&call.id)?.open_question()).collect()
    }
}

impl CallAt<'_> {
    /// It names the root session, which is the one that a client is watching when a subagent asks.
    pub fn permission(&self, request: &Request) -> Value {
        // OpenCode asks for one permission at a time. Ours are answered together, so the request is named after the most
        // informative one, and has the patterns of all.
        let shown = |need: &&Need| match &*need.permission {
            "edit" | "bash" | "settings" => 2,
            EXTERNAL => 1,
            _ => 0,
        };
        let input = self.input();
        let lead = request.needs.iter().max_by_key(shown).map(|need| match &*need.permission {
            // The TUI shows a diff only under this name.
            _ if request.diff.is_some() => "edit",
            "settings" => "edit",
            permission => permission,
        });
        let all = |of: fn(&Need) -> Vec<&String>| request.needs.iter().flat_map(of).collect::<Vec<_>>();
        let patterns = all(|need| need.subjects.iter().map(|subject| &subject.spelling.text).collect());
        let mut paths: Vec<_> = request.changes.iter().map(|change| self.view.absolute(&change.path)).collect();
        paths.extend(
            input.get("filePath").and_then(Value::as_str).filter(|_| paths.is_empty()).map(|it| self.view.absolute(it)),
        );
        let outside =
            request.needs.iter().find(|need| need.permission == EXTERNAL).and_then(|need| need.remember.first());
        let hides_some = request.needs.iter().any(|need| lead != Some(&need.permission));
        let metadata = without_nulls(json!({
            "filepath": (!paths.is_empty()).then(|| paths.join(", ")),
            "parentDir": outside.map(|pattern| pattern.trim_end_matches("/*")),
            "diff": request.diff,
            "command": input.get("command"),
            "tool": self.call().tool,
            "input": (lead == Some(sprag_core::DOOM_LOOP)).then_some(&input),
            // Sprag's own, for a client that answers without a person.
            "permissions": hides_some.then(|| all(|need| vec![&need.permission])),
            "mightBeDenied": request.might_be_denied.then_some(true),
        }));
        json!({
            "id": request.id, "sessionID": self.view.session.root(), "permission": lead,
            "patterns": patterns, "always": all(|need| need.remember.iter().collect()), "metadata": metadata, "tool": self.origin(),
        })
    }

    /// The questions that wait for an answer.
    fn open_question(&self) -> Option<Value> {
        self.call().open_questions().map(|(id, questions)| self.question(id, questions))
    }

    pub(crate) fn question(&self, id: &QuestionId, questions: &[Question]) -> Value {
        json!({"id": id, "sessionID": self.view.session.root(), "questions": questions, "tool": self.origin()})
    }

    fn origin(&self) -> Value {
        json!({"messageID": self.step.id, "callID": self.call().id})
    }
}
