//! How failures are classed, worded and retried.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use serde_json::json;
use sprag_core::Cause;

use crate::rig::{CHAT, KEY, Rig, chat, delta, events, finish};
use crate::server::Answer;

fn error(status: u16, code: &str, message: &str) -> Answer {
    Answer::json(status, &json!({ "error": { "code": code, "message": message } }))
}

#[tokio::test]
async fn status_and_code_decide_before_any_wording() {
    let rig = Rig::new(CHAT).await;
    for (status, code, message, cause, retryable) in [
        (400, "", "unknown parameter 'rate limit', overloaded", Cause::Provider, false),
        (401, "", "prompt is too long", Cause::Auth, false),
        (402, "", "", Cause::Provider, false),
        (404, "model_not_found", "", Cause::Provider, false),
        (408, "", "", Cause::Provider, true),
        (429, "", "reduce the length of the messages", Cause::Provider, true),
        (429, "insufficient_quota", "try later", Cause::Provider, false),
        (429, "project_spend_limit_exceeded", "", Cause::Provider, false),
        (429, "rate_limit_exceeded", "Request too large for m on tokens per min", Cause::Provider, false),
        (413, "rate_limit_exceeded", "reduce the length of the messages", Cause::ContextOverflow, false),
        (503, "", "invalid request", Cause::Provider, true),
        (529, "", "", Cause::Provider, true),
        (400, "invalid_prompt", "", Cause::Refusal, false),
        (400, "context_length_exceeded", "", Cause::ContextOverflow, false),
        (400, "", "Prompt is too long: 9 tokens > 8 maximum", Cause::ContextOverflow, false),
        (500, "", "Context size has been exceeded.", Cause::ContextOverflow, false),
    ] {
        let failure = rig.read(error(status, code, message)).await.unwrap_err().failure;
        assert_eq!((failure.cause, failure.retryable, failure.status), (cause, retryable, Some(status)), "{failure}");
    }
    for (status, retry) in [(400, true), (500, false)] {
        let answer = error(status, "", "").header("x-should-retry", &retry.to_string());
        assert_eq!(rig.read(answer).await.unwrap_err().failure.retryable, retry);
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_voids_the_reply() {
    let rig = Rig::new(CHAT).await;
    let nested = json!({ "code": 400, "message": "Provider error", "metadata": { "raw": "prompt is too long" } });
    for (frame, cause, retryable) in [
        (json!({ "error": { "code": 502, "message": "gone" } }), Cause::Provider, true),
        (json!({ "error": { "code": 400, "message": "overloaded" } }), Cause::Provider, false),
        (json!({ "error": "unheard of" }), Cause::Provider, true),
        (json!({ "error": { "type": "exceed_context_size_error" } }), Cause::ContextOverflow, false),
        (json!({ "error": nested }), Cause::ContextOverflow, false),
        (json!({ "x_groq": { "error": "over capacity" } }), Cause::Provider, true),
        (json!({ "choices": 7 }), Cause::Provider, true),
        (finish("insufficient_system_resource"), Cause::Provider, true),
    ] {
        let stream = events([delta(json!({ "content": "a" })), frame, finish("stop")]);
        let failure = rig.read(Answer::stream(stream)).await.unwrap_err().failure;
        assert_eq!((failure.cause, failure.retryable), (cause, retryable), "{failure}");
    }
}

#[tokio::test]
async fn a_stream_without_an_answer_is_a_failure() {
    let rig = Rig::new(CHAT).await;
    let unfinished = events([delta(json!({ "content": "a" }))]);
    for (answer, cause, retryable) in [
        (chat([]), Cause::Provider, true),
        (chat([json!({ "reasoning": "hm", "content": "\n" })]), Cause::Provider, true),
        (Answer::stream(format!("{unfinished}data: [DONE]\n\n")), Cause::Provider, true),
        (Answer::stream(events([finish("stop")]) + &unfinished), Cause::Provider, true),
        (Answer::stream(events([finish("length")])), Cause::OutputLimit, false),
        (Answer::stream(events([finish("content_filter")])), Cause::Refusal, false),
        (Answer::json(200, &json!({ "choices": [] })), Cause::Provider, false),
        (error(200, "invalid_api_key", ""), Cause::Auth, false),
    ] {
        let failure = rig.read(answer).await.unwrap_err().failure;
        assert_eq!((failure.cause, failure.retryable), (cause, retryable), "{failure}");
    }
}

#[tokio::test]
async fn a_message_is_one_short_line_with_the_next_step_and_no_key() {
    let rig = Rig::new(CHAT).await;
    let echo = format!("bad\u{1b}[2J\n{}", format!("{KEY} ").repeat(2000));
    let failure = rig.read(error(401, KEY, &echo).header("x-request-id", KEY)).await.unwrap_err().failure;
    assert!(!format!("{failure:?} {:?}", rig.model).contains("sk-"), "{failure:?}");
    assert!(failure.message.len() < 800 && !failure.message.contains(char::is_control), "{failure}");
    assert!(failure.message.starts_with("local (http://127.0.0.1:"), "{failure}");
    assert!(failure.message.contains("Check provider.local.options.apiKey"), "{failure}");
}

#[tokio::test]
async fn a_stated_wait_is_read_in_every_form() {
    let rig = Rig::new(CHAT).await;
    let busy = || error(429, "", "");
    for (answer, wait) in [
        (busy().header("retry-after", "3"), Some(Duration::from_secs(3))),
        (busy().header("retry-after", "0.5"), Some(Duration::from_millis(500))),
        (busy().header("retry-after", "9").header("retry-after-ms", "1500"), Some(Duration::from_millis(1500))),
        (busy().header("retry-after", "1e99"), Some(Duration::MAX)),
        (busy().header("retry-after", "-1"), None),
        (busy().header("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), None),
        (error(429, "", "Please try again in 1m2.5s. Or pay."), Some(Duration::from_millis(62_500))),
        (error(429, "", "Please try again in 20ms."), Some(Duration::from_millis(20))),
    ] {
        assert_eq!(rig.read(answer).await.unwrap_err().retry_after, wait);
    }
    let tomorrow = DateTimePrinter::new().timestamp_to_rfc9110_string(&(Timestamp::now() + Duration::from_hours(24)));
    let parked = rig.read(busy().header("retry-after", &tomorrow.unwrap())).await.unwrap_err();
    assert!((86_000..=86_400).contains(&parked.retry_after.unwrap().as_secs()));
    assert!(parked.to_string().contains("asks for a wait"), "{parked}");
}
