//! Which failures are waited out, which get a few attempts, and which are final.

use serde_json::json;
use sprag_core::Cause;
use sprag_providers::Refused;
use tokio::io::AsyncWriteExt;

use self::Retry::{AFewTimes, Never, UntilItPasses};
use crate::rig::{CHAT, MESSAGES, Rig, chat, delta, events, finish, prompt, user};
use crate::server::{Answer, Then};

#[derive(Debug, PartialEq)]
enum Retry {
    Never,
    AFewTimes,
    UntilItPasses,
}

async fn assert_retry(model: &str, answer: Answer, expected: Retry) {
    let error = Rig::new(model).await.read(answer).await.unwrap_err();
    let retry = match (error.failure.retryable, error.is_outage) {
        (false, false) => Never,
        (true, false) => AFewTimes,
        (true, true) => UntilItPasses,
        (false, true) => panic!("an outage that is not retried: {error}"),
    };
    assert_eq!((retry, error.is_unreachable), (expected, false), "{error}");
}

fn error(status: u16, code: &str, message: &str) -> Answer {
    Answer::json(status, &json!({ "error": { "code": code, "message": message } }))
}

fn page(status: u16, content_type: &str, body: &str) -> Answer {
    Answer { status, headers: vec![("content-type", content_type.into())], ..Answer::stream(body) }
}

#[tokio::test]
async fn only_a_refusal_that_can_pass_is_waited_out() {
    for (status, code, message, retry) in [
        (408, "", "", UntilItPasses),
        (429, "", "You exceeded your current quota, please check your plan and billing details", UntilItPasses),
        (429, "", "Too many tokens, please wait before trying again.", UntilItPasses),
        (500, "api_error", "Internal server error", UntilItPasses),
        (503, "", "Loading model", UntilItPasses),
        (529, "overloaded_error", "", UntilItPasses),
        (400, "tool_use_failed", "Tool call validation failed: prompt is too long", AFewTimes),
        (400, "output_parse_failed", "", AFewTimes),
        (409, "", "", AFewTimes),
        (500, "", "Failed to parse tool call arguments as JSON", AFewTimes),
        (500, "", "error parsing tool call: raw='{'", AFewTimes),
        (500, "api_error", "llama runner process has terminated", AFewTimes),
        (429, "exceeded_current_quota_error", "", Never),
        (429, "1113", "Insufficient balance or no resource package", Never),
        (429, "", "Your project has exceeded its monthly spending cap.", Never),
        (429, "", "Quota exceeded for metric: requests, limit: 0, model: m", Never),
        (500, "", "Error: Jinja Exception: No user query found in messages.", Never),
        (500, "", "Cannot subscript null at row 23, column 40: {%- set a = b[0] %}", Never),
        (500, "", "model requires more system memory (9 GiB) than is available", Never),
        (501, "", "", Never),
        (505, "", "", Never),
    ] {
        assert_retry(CHAT, error(status, code, message), retry).await;
    }
    let cap = json!({ "type": "rate_limit_error", "details": { "error_code": "enforced_spend_limit_reached" } });
    assert_retry(MESSAGES, Answer::json(429, &json!({ "error": cap })), Never).await;
    assert_retry("ollama/m", error(500, "", "unexpected EOF"), AFewTimes).await;
    assert_retry("ollama/m", error(503, "", "server busy"), UntilItPasses).await;
}

#[tokio::test]
async fn a_proxys_error_page_is_an_outage_and_is_quoted_by_its_title() {
    let html = "<html><head><title>Web server is down</title></head><script>{% jinja %}</script></html>";
    for status in [500, 502, 503, 504, 511, 520, 522, 524, 530] {
        assert_retry(CHAT, page(status, "text/html", html), UntilItPasses).await;
    }
    let error = Rig::new(CHAT).await.read(page(521, "text/html", html)).await.unwrap_err();
    assert!(error.to_string().contains("answered 521: Web server is down. Try"), "{error}");
}

#[tokio::test]
async fn a_broken_connection_is_an_outage_and_a_bad_generation_is_not() {
    let begun = events([delta(json!({ "content": "a" }))]);
    let stream = |frame| Answer::stream(events([frame]));
    let routed = json!({ "finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL" });
    let failed = |code: &str| stream(json!({ "type": "response.failed", "response": { "error": { "code": code } } }));
    for (model, answer, retry) in [
        (CHAT, Answer::stream(begun.clone()).then(Then::Cut), UntilItPasses),
        (CHAT, Answer::stream(begun.clone()), UntilItPasses),
        (CHAT, stream(finish("insufficient_system_resource")), UntilItPasses),
        (MESSAGES, stream(json!({ "error": { "type": "overloaded_error" } })), UntilItPasses),
        ("openai/m", failed("server_error"), UntilItPasses),
        (CHAT, Answer::stream(format!("{begun}data: [DONE]\n\n")), AFewTimes),
        (CHAT, Answer::stream("data: {oops\n\n"), AFewTimes),
        (CHAT, chat([]), AFewTimes),
        (CHAT, stream(json!({ "choices": [routed] })), AFewTimes),
        (CHAT, stream(json!({ "error": { "code": "tool_use_failed", "type": "invalid_request_error" } })), AFewTimes),
        ("google/m", stream(json!({ "candidates": [{ "finishReason": "MALFORMED_FUNCTION_CALL" }] })), AFewTimes),
        ("openai/m", failed("invalid_image"), Never),
        (CHAT, page(200, "text/plain", ""), Never),
    ] {
        assert_retry(model, answer, retry).await;
    }
}

#[tokio::test]
async fn each_vendors_wording_of_an_overflow_is_known() {
    let rig = Rig::new(CHAT).await;
    for message in [
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "Prompt too long",
        "Prompt exceeds max length",
        "invalid params, context window exceeds limit",
        "prompt token count of 9000 exceeds the limit of 8192",
        "Input length 9000 exceeds the maximum allowed input length of 8192 tokens.",
        "Prompt has 9000 tokens, but the configured context size is 8192 tokens",
        "prompt too long; exceeded max context length by 808 tokens",
        "the input length exceeds the context length",
        "the prompt is longer than the context length currently available to the model",
        "litellm.ContextWindowExceededError: Context Window exceeded for given call.",
        "Input tokens exceed the configured limit of 272000 tokens.",
        "too many tokens: size limit exceeded by 808 tokens",
    ] {
        let failure = rig.read(error(400, "", message)).await.unwrap_err().failure;
        assert_eq!(failure.cause, Cause::ContextOverflow, "{message}");
    }
    let full = Answer::stream(events([finish("model_context_window_exceeded")]));
    assert_eq!(rig.read(full).await.unwrap_err().failure.cause, Cause::ContextOverflow);
}

#[tokio::test]
async fn resets_of_a_large_request_are_an_outage_unless_a_small_one_is_answered() {
    for (bytes, answers_small, is_outage) in
        [(300 << 10, true, false), (8 << 20, true, false), (8 << 20, false, true), (20 << 10, true, true)]
    {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut start = [0; 2048];
                let read = client.peek(&mut start).await.unwrap();
                // Closing with bytes unread resets the connection.
                if answers_small && String::from_utf8_lossy(&start[..read]).contains("content-length: 2\r\n") {
                    client.write_all(b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\n").await.unwrap();
                    let _ = tokio::io::copy(&mut client, &mut tokio::io::sink()).await;
                }
            }
        });
        let rig = Rig::with(CHAT, |provider| provider.base_url = Some(url)).await;
        let error = rig.ask(&prompt([user(&"x".repeat(bytes))])).await.unwrap_err();
        let subjects = error.refusal.as_ref().map(|refusal| refusal.subjects.clone());
        assert_eq!((error.is_outage, subjects), (is_outage, (!is_outage).then(|| vec![Refused::Size])), "{error}");
    }
}
