//! Reasoning that a server leaves in the text.

use serde_json::json;
use sprag_core::{Channel, Prompt, Reply};
use sprag_providers::{Delta, Request};

use crate::rig::{CHAT, MESSAGES, Past, Rig, chat, events, prompt, user};
use crate::server::Answer;

fn in_pieces(text: &str, chars: usize) -> Answer {
    let all: Vec<_> = text.chars().collect();
    chat(all.chunks(chars).map(|piece| json!({ "content": String::from_iter(piece) })))
}

fn channels(reply: &Reply) -> [String; 2] {
    Channel::ALL.map(|channel| reply.written(channel))
}

/// The reply, and what was streamed on each channel.
async fn stream(rig: &Rig, prompt: &Prompt<'_>, answer: Answer) -> (Reply, [String; 2]) {
    rig.server.answer(answer);
    let mut streamed = [String::new(), String::new()];
    let mut on_delta = |delta: Delta<'_>| {
        if let Delta::Text(channel, text) = delta {
            streamed[channel as usize] += text;
        }
    };
    (rig.client.stream(&Request::encode(&rig.model, prompt), &mut on_delta).await.unwrap(), streamed)
}

#[tokio::test]
async fn leading_tags_are_streamed_as_reasoning_wherever_the_chunks_end() {
    let rig = Rig::new(CHAT).await;
    for (text, reasoning, answer) in [
        ("<think>\nhm é\n</think>\n\nYes", "hm é\n", "Yes"),
        ("\n<thinking>a < b</thinking>Yes <think>", "a < b", "Yes <think>"),
        ("<think>\n\n</think>\n\nYes", "", "Yes"),
        ("<think>a</think><think>b</think>Yes", "ab", "Yes"),
        ("<think>on `</think>`</think>Use </think>", "on `</think>`", "Use </think>"),
        ("◁think▷hm◁/think▷Yes", "hm", "Yes"),
        ("[THINK]hm[/THINK][1]", "hm", "[1]"),
    ] {
        for chars in [1, 2, 5, 100] {
            assert_eq!(channels(&rig.read(in_pieces(text, chars)).await.unwrap()), [reasoning, answer], "{text}");
        }
    }
}

#[tokio::test]
async fn an_answer_that_mentions_a_tag_is_whole() {
    let rig = Rig::new(CHAT).await;
    for text in [
        "Strip <think>this</think> first.",
        "Like so:\n<think>\na\n</think>\nb",
        "It ends at `</think>`.",
        "Split on </think> and trim.",
        "Call split(\"</think>\") on it.",
        "```\nhm\n</think>\n```\nis the form.",
        "The closing tag is:\n</think>",
        "</think> closes it.",
        "<think> opens it.",
        "  <thin",
        "<thinker>a</thinker>",
    ] {
        let (reply, _) = stream(&rig, &prompt([user("hi")]), in_pieces(text, 3)).await;
        assert_eq!(channels(&reply), ["", text]);
    }
}

#[tokio::test]
async fn a_closing_tag_alone_ends_reasoning_and_is_expected_in_the_next_reply() {
    let rig = Rig::new(CHAT).await;
    for (text, reasoning) in [("hm\n</think>\n\nYes", "hm\n"), ("So.</think>Yes", "So.")] {
        let (first, _) = stream(&rig, &prompt([user("hi")]), in_pieces(text, 3)).await;
        assert_eq!(channels(&first), [reasoning, "Yes"]);
        let past = Past::new(0, CHAT, first.blocks);
        let next = prompt([user("hi"), past.item(), user("and?")]);
        assert_eq!(stream(&rig, &next, in_pieces(text, 3)).await.1, [reasoning, "Yes"]);
        assert_eq!(channels(&stream(&rig, &next, in_pieces("Just yes", 3)).await.0), ["", "Just yes"]);
    }
}

#[tokio::test]
async fn reasoning_goes_back_in_its_tags_only_with_calls() {
    let rig = Rig::new(CHAT).await;
    let call = json!({ "tool_calls": [{ "id": "a", "function": { "name": "read", "arguments": "{}" } }] });
    let thought = json!({ "content": "<think>\nhm\n</think>\n\nOK" });
    for (deltas, sent) in [(vec![thought.clone(), call], "<think>\nhm\n</think>\n\nOK"), (vec![thought], "OK")] {
        let reply = rig.read(chat(deltas)).await.unwrap();
        assert_eq!(Past::new(0, CHAT, reply.blocks).as_sent(&rig).await["content"], sent);
    }
}

#[tokio::test]
async fn other_apis_are_read_the_same_and_reasoning_alone_is_no_answer() {
    let text = json!({ "type": "content_block_delta", "delta": { "text": "<think>hm</think>Yes" } });
    let answer = Answer::stream(events([text, json!({ "type": "message_stop" })]));
    assert_eq!(channels(&Rig::new(MESSAGES).await.read(answer).await.unwrap()), ["hm", "Yes"]);
    for text in ["<think>hm</think>", "<think>\nhm"] {
        let reply = Rig::new(CHAT).await.read(in_pieces(text, 3)).await;
        assert_eq!(reply.map(|it| it.written(Channel::Text)).unwrap_or_default(), "");
    }
}
