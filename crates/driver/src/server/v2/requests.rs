//! Answers the requests for permission, and cancels the forms, of a session that nobody attends.

use serde_json::{Value, json};
use sprag_core::{Action, AutoApproval, EXTERNAL, Rule};

use super::family::Family;
use super::session::items;
use crate::server::client::{Client, RequestError};
use crate::server::transcript::text_of;
use crate::{OnProgress, Progress, call_line, refusal_line};

/// Where the server keeps long output, which it tells the model to read.
const OUTPUT_FOLDERS: [&str; 2] = ["*/share/opencode/shell/*", "*/share/opencode/tool-output/*"];

pub(super) async fn answer_all(
    client: &Client,
    family: &mut Family<'_>,
    approval: AutoApproval,
    on_progress: &mut OnProgress<'_>,
) -> Result<(), RequestError> {
    let requests = client.get(&["permission", "request"], &[]).await?;
    for request in items(&requests)? {
        let (session, action) = (text_of(&request["sessionID"]), text_of(&request["action"]));
        if !family.has(session).await? {
            continue;
        }
        let resources: Vec<_> = request["resources"].as_array().into_iter().flatten().map(text_of).collect();
        let is_allowed = action == EXTERNAL && may_leave_folder(client, session, &resources).await?;
        let objection = approval.objection(&[action], false).filter(|_| !is_allowed);
        let reply = match &objection {
            None => json!({"decision": "once"}),
            Some(objection) => json!({"decision": "reject", "message": objection.for_model}),
        };
        settled(client.post(&["session", session, "permission", text_of(&request["id"]), "reply"], &reply).await)?;
        if let Some(objection) = objection {
            on_progress(Progress::Note(&refusal_line(&call_line(action, &resources.join("; ")), &objection)));
        }
    }
    let forms = client.get(&["form"], &[]).await?;
    for form in items(&forms)? {
        let session = text_of(&form["sessionID"]);
        if family.has(session).await? {
            // Without a message, the turn would end here.
            let why = [("message", "Nobody is there to answer. Decide for yourself.")];
            settled(client.delete(&["session", session, "form", text_of(&form["id"])], &why).await)?;
        }
    }
    Ok(())
}

/// Somebody else may have answered first.
fn settled<T>(result: Result<T, RequestError>) -> Result<(), RequestError> {
    match result {
        Ok(_) | Err(RequestError::Status(404 | 409, _)) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Our session asks before it reaches outside its folder, whatever the user's rules say. So those are applied here.
async fn may_leave_folder(client: &Client, session: &str, places: &[&str]) -> Result<bool, RequestError> {
    let (server, skills) = (client.get(&["info"], &[]).await?, client.get(&["skill"], &[]).await?);
    let skill_folders = items(&skills)?.iter().filter_map(|skill| Some(text_of(&skill["path"]).rsplit_once('/')?.0));
    let own_folders = skill_folders.chain(server["paths"]["tmp"].as_str()).filter(|folder| !folder.is_empty());
    let own = own_folders.map(|folder| format!("{folder}/*")).chain(OUTPUT_FOLDERS.map(String::from));
    let own: Vec<_> = own.map(|pattern| Rule::new(EXTERNAL, pattern, Action::Allow)).collect();

    // Only the user's rules follow the defaults of `build`. Another agent may have more, but can only take away.
    let users = [own, rules_of(client, "build").await?].concat();
    let info = client.get(&["session", session], &[]).await?;
    let agents = rules_of(client, info["data"]["agent"].as_str().unwrap_or("build")).await?;
    Ok(!places.is_empty()
        && places.iter().all(|place| {
            let need = Rule::new(EXTERNAL, *place, Action::Allow);
            let allows =
                |rules: &[Rule]| rules.iter().rfind(|rule| rule.covers(&need)).map(|it| it.action == Action::Allow);
            allows(&users) == Some(true) && allows(&agents) != Some(false)
        }))
}

/// Without the first, with which the server allows everything.
async fn rules_of(client: &Client, agent: &str) -> Result<Vec<Rule>, RequestError> {
    let info = match client.get(&["agent", agent], &[]).await {
        Err(RequestError::Status(404, _)) => Value::Null,
        found => found?,
    };
    let listed = info["data"]["permissions"].as_array().into_iter().flatten().skip(1);
    let action = |rule: &Value| if rule["effect"] == "allow" { Action::Allow } else { Action::Deny };
    Ok(listed.map(|rule| Rule::new(text_of(&rule["action"]), text_of(&rule["resource"]), action(rule))).collect())
}
