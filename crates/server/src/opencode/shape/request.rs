//! Permission requests and questions.

use serde_json::{Value, json};
use sprag_engine::core::{EXTERNAL, Intent, Need, Request, Turn};

use super::session::without_nulls;
use super::{CallAt, View};

impl View<'_> {
    pub(in crate::opencode) fn permissions(&self) -> Vec<Value> {
        self.session
            .pending_requests()
            .filter_map(|request| Some(self.find_call(&request.call)?.permission(request)))
            .collect()
    }

    pub(in crate::opencode) fn questions(&self) -> Vec<Value> {
        let open = self.session.current_turn().into_iter().flat_map(Turn::open_calls);
        open.filter_map(|call| self.find_call(&call.id)?.question()).collect()
    }
}

impl CallAt<'_> {
    /// It names the root session, which is the one that a client is watching when a subagent asks.
    pub(in crate::opencode) fn permission(&self, request: &Request) -> Value {
        // OpenCode asks for one permission at a time. Ours are answered together, so the one that shows most leads,
        // and the patterns are those of all.
        let lead = request.needs.iter().max_by_key(|need| matches!(&*need.permission, "edit" | "bash"));
        let lead = request.needs.iter().find(|need| need.permission == EXTERNAL).or(lead);
        let all = |of: fn(&Need) -> Vec<&String>| request.needs.iter().flat_map(of).collect::<Vec<_>>();
        let patterns = all(|need| need.subjects.iter().map(|subject| &subject.spelling.text).collect());
        let input = self.input();
        let path =
            request.changes.first().map(|change| &*change.path).or(input.get("filePath").and_then(Value::as_str));
        let outside = lead.filter(|need| need.permission == EXTERNAL).and(patterns.first());
        let metadata = without_nulls(json!({
            "filepath": path.map(|path| self.view.absolute(path)),
            "parentDir": outside.map(|pattern| pattern.trim_end_matches("/*")),
            "diff": request.diff,
            "command": input.get("command"),
            "tool": self.call().tool,
            "input": lead.is_some_and(|need| need.permission == "doom_loop").then_some(&input),
        }));
        json!({
            "id": request.id, "sessionID": self.view.session.root(), "permission": lead.map(|need| &need.permission),
            "patterns": patterns, "always": all(|need| need.remember.iter().collect()), "metadata": metadata, "tool": self.origin(),
        })
    }

    pub(in crate::opencode) fn question(&self) -> Option<Value> {
        let Some(Intent::Question { id, questions, .. }) = &self.call().intent else { return None };
        Some(json!({"id": id, "sessionID": self.view.session.root(), "questions": questions, "tool": self.origin()}))
    }

    fn origin(&self) -> Value {
        json!({"messageID": self.step.id, "callID": self.call().id})
    }
}
