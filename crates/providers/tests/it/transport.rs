//! Sockets: stalls, limits, cancellation, reuse, redirects and proxies.

use std::time::Duration;

use serde_json::json;
use sprag_core::Channel;
use sprag_providers::{Client, Request};
use tokio::net::TcpSocket;
use tokio::sync::Notify;

use crate::rig::{CHAT, MESSAGES, Rig, chat, delta, events, finish, hello, prompt, user};
use crate::server::{Answer, Server, Then};

const SOON: Option<Duration> = Some(Duration::from_millis(100));

#[tokio::test]
async fn silence_ends_the_attempt_before_or_after_the_headers() {
    let rig = Rig::with(CHAT, |provider| provider.chunk_timeout = SOON).await;
    for outcome in [rig.ask(&prompt([user("hi")])).await, rig.read(Answer::stream("").then(Then::Hold)).await] {
        let failure = outcome.unwrap_err().failure;
        assert!(failure.retryable && failure.message.contains("chunkTimeout"), "{failure}");
    }
    rig.server.hung_up.notified().await;
}

#[tokio::test]
async fn keep_alives_are_not_progress() {
    for (model, filler) in [
        (CHAT, ": ping\n\n".into()),
        (CHAT, events([delta(json!({ "content": "" }))])),
        (MESSAGES, events([json!({ "type": "ping" })])),
    ] {
        let rig = Rig::with(model, |it| (it.timeout, it.chunk_timeout) = (SOON, Some(Duration::MAX))).await;
        let failure = rig.read(Answer::stream("").then(Then::Repeat(filler))).await.unwrap_err().failure;
        assert!(failure.retryable && failure.message.contains("options.timeout"), "{failure}");
        rig.server.hung_up.notified().await;
    }
}

#[tokio::test]
async fn a_reply_without_end_is_refused() {
    let mebibyte = "x".repeat(1 << 20);
    let calls = (0..1025).map(|index| json!({ "tool_calls": [{ "index": index, "function": { "name": "read" } }] }));
    let rig = Rig::new(CHAT).await;
    for (answer, limit) in [
        (Answer::stream("").then(Then::Repeat(events([delta(json!({ "content": mebibyte }))]))), "MiB in one reply"),
        (Answer::stream("data: ").then(Then::Repeat(mebibyte)), "MiB in one event"),
        (chat(calls), "1024 tool calls"),
    ] {
        let failure = rig.read(answer).await.unwrap_err().failure;
        assert!(!failure.retryable && failure.message.contains(limit), "{failure}");
    }
    let block = json!({ "type": "content_block_start", "content_block": { "type": "text" } });
    let blocks = Answer::stream("").then(Then::Repeat(events(vec![block; 100])));
    let failure = Rig::new(MESSAGES).await.read(blocks).await.unwrap_err().failure;
    assert!(failure.message.contains("10000 blocks"), "{failure}");
}

#[tokio::test]
async fn dropping_an_attempt_closes_its_socket() {
    let rig = Rig::new(CHAT).await;
    rig.server.answer(Answer::stream(events([delta(json!({ "content": "a" }))])).then(Then::Hold));
    let (client, request) = (rig.client.clone(), Request::encode(&rig.model, &prompt([user("hi")])));
    static STREAMING: Notify = Notify::const_new();
    let attempt = tokio::spawn(async move { client.stream(&request, &mut |_| STREAMING.notify_one()).await });
    STREAMING.notified().await;
    attempt.abort();
    rig.server.hung_up.notified().await;
    assert!(attempt.await.unwrap_err().is_cancelled());
}

#[tokio::test]
async fn a_whole_reply_is_kept_whatever_becomes_of_its_connection() {
    let finished = Answer::stream(events([delta(json!({ "content": "hello" })), finish("stop")]));
    for answer in [hello().then(Then::Hold), finished.clone().then(Then::Hold), finished.then(Then::Cut)] {
        let rig = Rig::new(CHAT).await;
        assert_eq!(rig.read(answer).await.unwrap().written(Channel::Text), "hello");
        rig.server.hung_up.notified().await;
    }
}

#[tokio::test]
async fn connections_are_used_again() {
    let rig = Rig::new(CHAT).await;
    for _ in 0..20 {
        rig.read(hello()).await.unwrap();
    }
    // A request can leave before the last response has been drained, so there may be more than one.
    let connections = rig.server.received().iter().map(|request| request.connection + 1).max().unwrap();
    assert!(connections <= 3, "{connections}");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (rig, elsewhere) = (Rig::new(MESSAGES).await, Server::start().await);
    let answer = Answer::json(307, &json!({})).header("location", &elsewhere.url);
    let failure = rig.read(answer).await.unwrap_err().failure;
    assert!(!failure.retryable && failure.message.contains("redirect"), "{failure}");
    assert!(elsewhere.received().is_empty());
}

#[tokio::test]
async fn a_server_that_is_not_running_is_named_without_its_password() {
    // Holds the port without listening on it.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let rig = Rig::with(CHAT, |provider| provider.base_url = Some(format!("http://me:hunter2@{address}/v1"))).await;
    let error = rig.ask(&prompt([user("hi")])).await.unwrap_err();
    assert!(error.is_outage && error.is_unreachable);
    let failure = error.failure;
    assert!(failure.message.starts_with(&format!("local (http://{address}) cannot be reached")), "{failure}");
    assert!(failure.retryable && !failure.message.contains("hunter2"));
}

#[tokio::test]
async fn a_local_server_needs_no_certificates_and_is_never_proxied() {
    let (proxy, mut rig) = (Server::start().await, Rig::new(CHAT).await);
    rig.client = Client::new([("HTTP_PROXY", &*proxy.url), ("SSL_CERT_FILE", "/dev/null")].into_iter().collect());
    rig.read(hello()).await.unwrap();
    assert!(proxy.received().is_empty());
}

#[tokio::test]
async fn the_proxy_variables_choose_the_route() {
    let (proxy, direct) = (Server::start().await, Server::start().await);
    proxy.answer(Answer::json(201, &json!({})));
    direct.answer(Answer::json(200, &json!({})));
    let address: std::net::SocketAddr = direct.url.trim_start_matches("http://").parse().unwrap();
    let url: url::Url = format!("http://model.test:{}/", address.port()).parse().unwrap();
    let (through, bare) = (&*proxy.url, proxy.url.trim_start_matches("http://"));
    for (variables, status) in [
        (vec![("HTTP_PROXY", through)], 201),
        (vec![("all_proxy", bare)], 201),
        (vec![("http_proxy", through), ("HTTP_PROXY", "socks5://127.0.0.1"), ("NO_PROXY", "other.test")], 201),
        (vec![("HTTPS_PROXY", through)], 200),
        (vec![("HTTP_PROXY", through), ("NO_PROXY", "a, .test")], 200),
        (vec![("ALL_PROXY", through), ("no_proxy", "*")], 200),
    ] {
        let builder = sprag_config::http_client(&variables.iter().copied().collect(), &url).unwrap();
        let request = builder.resolve("model.test", address).build().unwrap().post(url.clone()).body("{}");
        assert_eq!(request.send().await.unwrap().status(), status, "{variables:?}");
    }
    let unknown = [("ALL_PROXY", "ftp://me:hunter2@127.0.0.1")].into_iter().collect();
    let error = sprag_config::http_client(&unknown, &url).unwrap_err();
    assert!(error.starts_with("ALL_PROXY") && !error.contains("hunter2"), "{error}");
}
