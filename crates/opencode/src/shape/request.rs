//! Permission requests and questions.

use serde_json::{Value, json};
use sprag_core::{Question, QuestionId, Request, Turn};

use super::permission::Permission;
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
    pub(crate) fn permission(&self, request: &Request) -> Value {
        let Permission { name, patterns, always, metadata } = Permission::of(self, request);
        json!({
            "id": request.id, "sessionID": self.view.session.root(), "permission": name,
            "patterns": patterns, "always": always, "metadata": metadata, "tool": self.origin(),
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
