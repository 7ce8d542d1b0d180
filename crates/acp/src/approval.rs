//! Asks the editor's user for a permission.

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind as Kind, RequestPermissionOutcome as Outcome, RequestPermissionRequest,
};
use futures_util::future::BoxFuture;
use serde_json::{Map, json};
use sprag_core::{Ask, Need};
use sprag_engine::Decision;

use crate::call;
use crate::editor::EditorSession;

const ONCE: &str = "once";
const ALWAYS: &str = "always";
const REJECT: &str = "reject";

/// Sends the request. Dropping the future that this returns withdraws it.
pub(crate) async fn ask(
    editor: &EditorSession,
    Ask { tool, arguments, request, .. }: &Ask,
) -> BoxFuture<'static, Decision> {
    let needs: Vec<_> = request.needs.iter().map(describe_need).collect();
    let mut content = call::diffs(&editor.session, &request.changes, request.diff.as_deref()).await;
    content.push(call::code_block("", &needs.join("\n")));
    let call = call::proposed(&editor.session, &request.call, tool, arguments).content(content);

    let rules: Vec<_> = request.rules().map(|rule| format!("{} {}", rule.permission, rule.pattern)).collect();
    let mut options = vec![PermissionOption::new(ONCE, "Allow", Kind::AllowOnce)];
    if !rules.is_empty() {
        let name = format!("Allow in this session: {}", rules.join(", "));
        options.push(PermissionOption::new(ALWAYS, name, Kind::AllowAlways));
    }
    options.push(PermissionOption::new(REJECT, "Reject", Kind::RejectOnce));

    // A client that approves automatically needs these to tell which requests it must refuse.
    let permissions: Vec<_> = request.needs.iter().map(|need| &need.permission).collect();
    let facts = json!({"permissions": permissions, "mightBeDenied": request.might_be_denied});
    let meta = Map::from_iter([("sprag".to_owned(), facts)]);
    let sent = editor
        .connection
        .send_request(RequestPermissionRequest::new(editor.session_id(), call.into(), options).meta(meta));
    Box::pin(async move {
        match sent.block_task().await.map(|response| response.outcome) {
            Ok(Outcome::Selected(selected)) => match &*selected.option_id.0 {
                ONCE => Decision::AllowOnce,
                ALWAYS => Decision::AllowRule,
                _ => Decision::Deny { reason: None },
            },
            // It was dismissed, or the editor cannot ask.
            _ => Decision::Stop,
        }
    })
}

fn describe_need(need: &Need) -> String {
    let subjects: Vec<_> = need.subjects.iter().map(|subject| &*subject.spelling.text).collect();
    format!("{}: {}", need.permission, subjects.join(", "))
}
