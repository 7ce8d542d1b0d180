//! The `webfetch` tool. Every hop is judged twice: by its URL, and by the address that it really goes to.

mod address;
mod page;
mod target;

use std::time::Duration;

use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, LOCATION};
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use sprag_config::Environment;
use sprag_core::{
    Action, ArtifactId, Call, CallId, CallState, CallStatus, Intent, Need, Outcome, PRIVATE_NETWORK, Rule, Subject,
};
use tokio_util::sync::CancellationToken;

use self::page::Format;
use self::target::{Route, Target};

use crate::{CallContext, CheckedMedia, ToolError, Tools, media_type};

const DEFAULT_TIMEOUT_SECONDS: f64 = 30.0;
const MAX_TIMEOUT_SECONDS: f64 = 120.0;
const MAX_REDIRECTS: usize = 10;
const MAX_BODY_BYTES: usize = 5 << 20;
const MAX_RESULT_BYTES: usize = 50 * 1024;
const MAX_ERROR_PAGE_BYTES: usize = 2000;

#[derive(Deserialize)]
pub(crate) struct WebFetch {
    url: String,
    format: Option<Format>,
    timeout: Option<f64>,
}

/// What a call may reach: whatever the rules allow, and what a person has approved for it.
pub(crate) struct FetchPolicy<'a> {
    pub(crate) tools: &'a Tools,
    pub(crate) approved: &'a [Need],
    pub(crate) remembered: &'a [Rule],
}

impl WebFetch {
    pub(crate) fn needs(&self) -> Result<Vec<Need>, ToolError> {
        Ok(vec![Target::parse(&self.url)?.need()])
    }

    /// Blocks. See [`Tools::address_need`].
    pub(crate) fn address_need(
        &self,
        tools: &Tools,
        call: &Call,
        context: &CallContext,
    ) -> Result<Option<Need>, ToolError> {
        let target = Target::parse(&self.url)?;
        let approved = if let CallState::Allowed(request) = &call.state { &*request.needs } else { &[] };
        let policy = FetchPolicy { tools, approved, remembered: &context.remembered };
        if target.literal().is_none() && policy.action_for(&target.need()) != Action::Allow {
            return Ok(None);
        }
        Ok(tokio::runtime::Handle::current().block_on(policy.route(&target))?.need)
    }

    pub(crate) fn intend(needs: &[Need], context: &CallContext) -> Intent {
        let applies = |rule: &&Rule| matches!(&*rule.permission, "webfetch" | PRIVATE_NETWORK);
        Intent::Fetch {
            approved: needs.into(),
            remembered: context.remembered.iter().filter(applies).cloned().collect(),
        }
    }

    pub(crate) async fn run(
        self,
        policy: FetchPolicy<'_>,
        call: &CallId,
        cancel: &CancellationToken,
    ) -> Result<Outcome, ToolError> {
        let seconds = self.timeout.filter(|it| *it > 0.0).unwrap_or(DEFAULT_TIMEOUT_SECONDS).min(MAX_TIMEOUT_SECONDS);
        let fetching = tokio::time::timeout(Duration::from_secs_f64(seconds), self.fetch(&policy));
        let Some(fetched) = cancel.run_until_cancelled(fetching).await else {
            return Ok(Outcome::new(CallStatus::Cancelled, "Stopped before it finished, because the turn ended."));
        };
        let mut outcome = fetched.map_err(|_| {
            ToolError::new(format!("Timed out after {seconds} s. timeout can be raised to {MAX_TIMEOUT_SECONDS}."))
        })??;
        if outcome.text.len() > MAX_RESULT_BYTES {
            let artifact = ArtifactId::output_of(call);
            let path = policy.tools.artifact_dir.join(artifact.as_str());
            tokio::fs::create_dir_all(&policy.tools.artifact_dir).await?;
            tokio::fs::write(&path, &outcome.text).await?;
            outcome.text.truncate(outcome.text.floor_char_boundary(MAX_RESULT_BYTES));
            outcome.text += &format!("\n(Cut. Read or search all of it in {})", path.display());
            outcome.output_artifact = Some(artifact);
        }
        Ok(outcome)
    }

    async fn fetch(&self, policy: &FetchPolicy<'_>) -> Result<Outcome, ToolError> {
        let (mut target, format) = (Target::parse(&self.url)?, self.format.unwrap_or_default());
        for hop in 0..=MAX_REDIRECTS {
            let url = target.url();
            let lead = if hop == 0 { String::new() } else { format!("Redirected to {url}\n\n") };
            let route = match policy.permitted_route(&target).await? {
                Ok(route) => route,
                Err(refusal) => return Ok(Outcome::new(refusal.status, lead + &refusal.text)),
            };
            let response = request(policy.tools, &target, route, format).await?;
            let Some(location) = location_of(&response) else {
                let outcome = read(policy.tools, response, format).await?;
                return Ok(Outcome { text: lead + &outcome.text, ..outcome });
            };
            let next = url.join(&location).map_or(location, String::from);
            target = Target::parse(&next)
                .map_err(|why| ToolError::caused_by(format!("Redirected to {next:.200}\n\n{why}"), why.0))?;
        }
        Err(ToolError::new(format!("Gave up after {MAX_REDIRECTS} redirects.")))
    }
}

impl FetchPolicy<'_> {
    fn action(&self, permission: &str, subject: &Subject) -> Action {
        let is_approved = |need: &Need| need.permission == permission && need.subjects.contains(subject);
        match self.tools.policy.action(permission, subject, self.remembered) {
            Action::Ask if self.approved.iter().any(is_approved) => Action::Allow,
            action => action,
        }
    }

    fn action_for(&self, need: &Need) -> Action {
        need.subjects.iter().map(|subject| self.action(&need.permission, subject)).max().unwrap_or(Action::Deny)
    }

    async fn route(&self, target: &Target) -> Result<Route, ToolError> {
        let has_proxy = sprag_config::has_proxy(&environment(self.tools), target.url());
        let route = target.route(&target.look_up().await, has_proxy, |subject| self.action(PRIVATE_NETWORK, subject));
        route.ok_or_else(|| ToolError::new(format!("Cannot find the host {}. Check the URL.", target.host())))
    }

    /// The way to the target, or else what the model is told instead.
    async fn permitted_route(&self, target: &Target) -> Result<Result<Route, Outcome>, ToolError> {
        if let Some(refusal) = self.refusal(&target.need()) {
            return Ok(Err(refusal));
        }
        let route = self.route(target).await?;
        Ok(route.need.as_ref().and_then(|need| self.refusal(need)).map_or(Ok(route), Err))
    }

    fn refusal(&self, need: &Need) -> Option<Outcome> {
        let (status, why) = match self.action_for(need) {
            Action::Allow => return None,
            Action::Ask => (CallStatus::Failed, "needs approval. Call webfetch with this URL, and the user is asked"),
            Action::Deny => (CallStatus::Denied, "is denied by a rule in the settings. Do not try to get around it"),
        };
        Some(Outcome::new(status, format!("Not fetched: {} {why}.", need.permission)))
    }
}

fn environment(tools: &Tools) -> Environment {
    tools.secrets.user_env().into_iter().collect()
}

/// One request, on a client of its own: a pooled connection or a second lookup could lead somewhere else.
async fn request(tools: &Tools, target: &Target, route: Route, format: Format) -> Result<Response, ToolError> {
    let (url, host) = (target.url().clone(), target.host().to_owned());
    let client = tools.blocking(move |tools| {
        let builder = sprag_config::http_client(&environment(tools), &url).map_err(ToolError::new)?;
        let builder = if route.may_use_proxy { builder } else { builder.no_proxy() };
        let builder = builder.resolve_to_addrs(&host, &route.addresses).redirect(reqwest::redirect::Policy::none());
        Ok(builder.user_agent(concat!("sprag/", env!("CARGO_PKG_VERSION"))).build()?)
    });
    let request = client.await?.get(target.url().clone());
    Ok(request.header(ACCEPT, format.accept_header()).header(ACCEPT_ENCODING, "identity").send().await?)
}

fn location_of(response: &Response) -> Option<String> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    Some(String::from_utf8_lossy(location.as_bytes()).into_owned())
}

async fn read(tools: &Tools, mut response: Response, format: Format) -> Result<Outcome, ToolError> {
    let (status, name) = (response.status(), response.url().to_string());
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            return Err(ToolError::new(format!(
                "It is over {} MiB. Download it with a command.",
                MAX_BODY_BYTES >> 20
            )));
        }
    }
    match media_type(&body).filter(|_| status.is_success()) {
        Some(_) if tools.takes_images => {
            let refuse = |error| ToolError::caused_by(format!("It cannot be shown: {error}."), error);
            let checked = tools.blocking(move |_| CheckedMedia::new(&name, body).map_err(refuse)).await?;
            let text = checked.announcement("It");
            Ok(Outcome { media: vec![checked.media], ..Outcome::new(CallStatus::Completed, text) })
        }
        Some(mime) => Err(ToolError::new(format!("It is not text ({mime}). Download it with a command."))),
        None => outcome_of(status, tools.blocking(move |_| page::text_of(&body, &content_type, format)).await),
    }
}

fn outcome_of(status: StatusCode, text: Result<String, ToolError>) -> Result<Outcome, ToolError> {
    if !status.is_success() {
        let text = text.unwrap_or_default();
        let page = &text[..text.floor_char_boundary(MAX_ERROR_PAGE_BYTES)];
        return Err(ToolError::new(format!("The server answered {status}.\n{page}").trim_end()));
    }
    let text = Some(text?).filter(|text| !text.trim().is_empty());
    Ok(Outcome::new(CallStatus::Completed, text.unwrap_or_else(|| "(The page has no text.)".into())))
}
