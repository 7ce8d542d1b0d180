//! Gets the answer to an authorization request: from the browser on a loopback port, or pasted by the user.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, Uri};
use sprag_config::Environment;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use url::Url;

use crate::browser;
use crate::pasted::PastedLines;

const MAX_WAIT: Duration = Duration::from_secs(15 * 60);
/// How long the browser is given to receive its page, since the process may end right afterwards.
const PAGE_WAIT: Duration = Duration::from_secs(1);
const MAX_REASON_CHARS: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum RedirectError {
    #[error("cannot listen on 127.0.0.1:{port} for the browser's answer")]
    Listen { port: u16, source: io::Error },
    #[error("cannot read from standard input")]
    Input(#[source] io::Error),
    #[error("the address to log in at is no http or https URL, so it was not opened")]
    NotWeb,
    #[error("the log-in was refused: {0}")]
    Refused(String),
    #[error("the log-in was not finished within {} minutes; start it again", MAX_WAIT.as_secs() / 60)]
    TimedOut,
}

/// A loopback address that waits for one authorization.
pub struct Redirect {
    listener: TcpListener,
    uri: Url,
}

impl Redirect {
    /// Port 0 takes any free one.
    pub async fn listen(port: u16, path: &str) -> Result<Self, RedirectError> {
        let listen = async {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
            let mut uri = Url::parse(&format!("http://{}", listener.local_addr()?)).map_err(io::Error::other)?;
            uri.set_path(path);
            Ok(Self { listener, uri })
        };
        listen.await.map_err(|source| RedirectError::Listen { port, source })
    }

    /// The `redirect_uri`: `http://127.0.0.1:PORT/PATH`.
    pub fn uri(&self) -> &Url {
        &self.uri
    }

    /// Sends the user to `authorization`, and returns the address that the browser was then redirected to. That has a
    /// `code`, and the `state` of `authorization`. Other requests and other pasted lines are turned away.
    ///
    /// `tell` shows the user a line. Dropping the future closes the port and leaves standard input alone.
    pub async fn receive(
        self,
        authorization: &Url,
        env: &Environment,
        tell: &(dyn Fn(&str) + Sync),
    ) -> Result<Url, RedirectError> {
        if !matches!(authorization.scheme(), "http" | "https") {
            return Err(RedirectError::NotWeb);
        }
        let expected = Expected { uri: self.uri, state: parameter(authorization, "state") };
        let mut pasted = PastedLines::start().map_err(RedirectError::Input)?;
        let is_open = browser::open(authorization.as_str(), env);
        tell(if is_open { "Log in with your browser. If it did not open, go to:" } else { "To log in, go to:" });
        tell(authorization.as_str());
        tell("A browser on another machine ends on a page that cannot load. Paste that page's address here.");

        let ((sender, mut visits), (stop, stopped)) = (mpsc::channel(1), oneshot::channel::<()>());
        let server = axum::serve(self.listener, pages(expected.clone(), sender));
        // It ends when `stop` is dropped.
        let server = tokio::spawn(server.with_graceful_shutdown(async { drop(stopped.await) }).into_future());
        let answer = tokio::time::timeout(MAX_WAIT, async {
            loop {
                tokio::select! {
                    Some(answer) = visits.recv() => return answer,
                    Some(line) = pasted.next() => match expected.answer_in(&line) {
                        Some(answer) => return answer,
                        None if line.trim().is_empty() => {}
                        None => tell(&format!("That is not this log-in's address, which starts with {}?", expected.uri)),
                    },
                    else => std::future::pending::<()>().await,
                }
            }
        });
        let answer = answer.await;
        drop((stop, pasted));
        let _ = tokio::time::timeout(PAGE_WAIT, server).await;
        let answer = answer.map_err(|_| RedirectError::TimedOut)?;
        refusal(&answer).map_or(Ok(answer), |reason| Err(RedirectError::Refused(reason)))
    }
}

#[derive(Clone)]
struct Expected {
    uri: Url,
    state: Option<String>,
}

impl Expected {
    /// `address` is a whole URL, or a path with its query.
    fn answer_in(&self, address: &str) -> Option<Url> {
        let (_, query) = address.trim().trim_matches(['"', '\'']).split_once('?')?;
        let answer = self.uri.join(&format!("?{query}")).ok()?;
        let is_answer = parameter(&answer, "code").or_else(|| parameter(&answer, "error")).is_some();
        (is_answer && parameter(&answer, "state") == self.state).then_some(answer)
    }
}

/// The pages are plain text, and repeat nothing from the request.
fn pages(expected: Expected, answers: mpsc::Sender<Url>) -> Router {
    Router::new().fallback(move |uri: Uri| async move {
        let Some(answer) = expected.answer_in(&uri.to_string()) else {
            return (StatusCode::BAD_REQUEST, "This is not the log-in that Sprag is waiting for.");
        };
        // The first answer counts.
        let _ = answers.try_send(answer);
        (StatusCode::OK, "Sprag has the answer. Close this page, and go back to the terminal.")
    })
}

fn refusal(answer: &Url) -> Option<String> {
    let code = parameter(answer, "error")?;
    let reason = parameter(answer, "error_description").map_or(code.clone(), |text| format!("{text} ({code})"));
    Some(reason.chars().filter(|c| !c.is_control()).take(MAX_REASON_CHARS).collect())
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
