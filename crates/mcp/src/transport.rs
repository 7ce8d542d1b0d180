//! Repairs what a server sends before the protocol library parses it. One half of an emoji would otherwise cost the
//! whole message, and its call would wait for a result until it timed out.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, TryStreamExt, future};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, HEADER_SESSION_ID, JSON_MIME_TYPE};
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    StreamableHttpResponseLimits,
};
use sprag_core::{repair_surrogates, repair_surrogates_so_far, with_surrogates_repaired};
use sse_stream::SseStream;
use tokio::io::AsyncRead;
use tokio_util::bytes::{Bytes, BytesMut};
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::io::StreamReader;

type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

/// The output of a local server.
pub(crate) fn repaired(output: impl AsyncRead) -> impl AsyncRead {
    StreamReader::new(FramedRead::new(output, Repair))
}

struct Repair;

impl Decoder for Repair {
    type Item = BytesMut;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        let done = repair_surrogates_so_far(input);
        Ok((done > 0).then(|| input.split_to(done)))
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        repair_surrogates(input);
        Ok((!input.is_empty()).then(|| input.split()))
    }
}

/// The library's client parses a JSON body without showing it, so requests about tools are posted here.
#[derive(Clone)]
pub(crate) struct HttpClient(pub reqwest::Client);

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let is_about_tools = matches!(&message, JsonRpcMessage::Request(it)
            if matches!(it.request, ClientRequest::CallToolRequest(_) | ClientRequest::ListToolsRequest(_)));
        if !is_about_tools {
            return self.0.post_message(uri, message, session, token, headers).await;
        }
        let mut post = self.0.post(&*uri).header(ACCEPT, format!("{EVENT_STREAM_MIME_TYPE}, {JSON_MIME_TYPE}"));
        if let Some(token) = token {
            post = post.bearer_auth(token);
        }
        if let Some(session) = &session {
            post = post.header(HEADER_SESSION_ID, &**session);
        }
        let response = post.headers(headers.into_iter().collect()).json(&message).send().await?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(HttpError::SessionExpired);
        }
        read(response).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        self.0.get_stream(uri, session, last_event, token, headers).await.map(repaired_events)
    }
}

async fn read(response: Response) -> Result<StreamableHttpPostResponse, HttpError> {
    let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let (status, session) = (response.status(), header(HEADER_SESSION_ID));
    let is_stream =
        header(CONTENT_TYPE.as_str()).is_some_and(|it| it.to_ascii_lowercase().starts_with(EVENT_STREAM_MIME_TYPE));
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            let challenge = header(WWW_AUTHENTICATE.as_str()).unwrap_or_default();
            Err(HttpError::AuthRequired(AuthRequiredError::new(challenge)))
        }
        StatusCode::ACCEPTED | StatusCode::NO_CONTENT => Ok(StreamableHttpPostResponse::Accepted),
        _ if status.is_success() && is_stream => {
            let events = SseStream::from_bytes_stream(bounded(response)).boxed();
            Ok(StreamableHttpPostResponse::Sse(repaired_events(events), session))
        }
        _ => {
            let mut body = bounded(response).try_collect::<Vec<_>>().await?.concat();
            repair_surrogates(&mut body);
            match serde_json::from_slice(&body) {
                Ok(message @ JsonRpcMessage::Response(_)) if status.is_success() => {
                    Ok(StreamableHttpPostResponse::Json(message, session))
                }
                Ok(JsonRpcMessage::Error(error)) if error.id.is_some() => {
                    Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), session))
                }
                _ => {
                    let answer = format!("HTTP {status}: {}", String::from_utf8_lossy(&body));
                    Err(HttpError::UnexpectedServerResponse(answer.into()))
                }
            }
        }
    }
}

fn bounded(response: Response) -> impl Stream<Item = Result<Bytes, HttpError>> {
    let (max_size, mut size) = (StreamableHttpResponseLimits::default().max_json_response_size, 0);
    response.bytes_stream().map_err(HttpError::Client).and_then(move |chunk| {
        size += chunk.len();
        future::ready(if size > max_size { Err(HttpError::ResponseBodyTooLarge { max_size }) } else { Ok(chunk) })
    })
}

fn repaired_events(events: BoxedSseResponse) -> BoxedSseResponse {
    let repair = |mut event: sse_stream::Sse| {
        event.data = event.data.map(|data| with_surrogates_repaired(&data).into_owned());
        event
    };
    events.map_ok(repair).boxed()
}
