//! Streams recorded from llama.cpp (build 9222, SmolLM2).

use sprag_core::Usage;

use crate::rig::{CHAT, MESSAGES, Rig, calls};
use crate::server::{Answer, Then};

const RECORDINGS: [(&str, &str); 2] =
    [(CHAT, include_str!("fixtures/chat-tool-call.sse")), (MESSAGES, include_str!("fixtures/messages-tool-call.sse"))];

#[tokio::test]
async fn a_recorded_call_is_read_with_its_usage_and_version() {
    let expected = [
        ("MnYQquR6P6U3Fb6w6mk8p5g1eMzr0rEP", Usage { input: 235, output: 31, ..Usage::default() }),
        ("KXI2YUmfeZ6L9CK05meKPkEVmCJIqGaf", Usage { input: 1, output: 31, cache_read: 234, ..Usage::default() }),
    ];
    for ((model, recording), (id, usage)) in RECORDINGS.into_iter().zip(expected) {
        let reply = Rig::new(model).await.read(Answer::stream(recording)).await.unwrap();
        assert_eq!(calls(&reply), [[id, "read", r#"{"path": "notes.txt"}"#]]);
        assert_eq!((reply.blocks.len(), reply.usage), (1, usage));
        assert_eq!(reply.model_version.unwrap(), "smollm2-1.7b-q4_0.gguf");
        assert!(reply.request_id.unwrap().starts_with("chatcmpl-"));
    }
}

#[tokio::test]
async fn a_stream_reads_the_same_wherever_it_is_split() {
    for (model, recording) in RECORDINGS {
        let rig = Rig::new(model).await;
        let whole = rig.read(Answer::stream(recording)).await.unwrap();
        let in_two = (1..recording.len()).map(|at| vec![recording[..at].into(), recording[at..].into()]);
        let bytewise = format!("\u{feff}{}", recording.replace('\n', "\r\n")).bytes().map(|byte| vec![byte]).collect();
        for chunks in in_two.chain([bytewise]) {
            assert_eq!(rig.read(Answer { chunks, ..Answer::stream("") }).await.unwrap(), whole);
        }
    }
}

#[tokio::test]
async fn a_stream_that_ends_before_its_closing_event_is_never_a_reply() {
    for ((model, recording), closing) in RECORDINGS.into_iter().zip(["\"finish_reason\":\"tool", "message_stop"]) {
        let rig = Rig::new(model).await;
        for end in (0..recording.rfind(closing).unwrap()).step_by(37) {
            for then in [Then::End, Then::Cut] {
                let failure = rig.read(Answer::stream(&recording[..end]).then(then)).await.unwrap_err().failure;
                assert!(failure.retryable && failure.message.contains("broke off"), "{end}: {failure}");
            }
        }
    }
}
