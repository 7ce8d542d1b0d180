//! Messages and outcomes are stored in another shape than they have in memory.

use sprag_core::*;

#[test]
fn a_message_of_each_kind_is_written_as_it_was_read() {
    let plain = concat!(
        r#"{"id":"m","text":"go","mode":"build","model":"p/m","delivery":"awaited","limits":{"max_steps":null,"#,
        r#""max_tool_calls":null,"max_tokens":null,"max_cost_usd":null,"max_seconds":null,"max_model_seconds":null,"#,
        r#""max_context_bytes":null},"agent":"build","variant":null,"system":null,"notes":[],"media":[],"mentions":[],"#,
        r#""format":null,"contract":null,"temperature":null,"hosted":false,"#,
        r#""opening":{"wire_id":"","tool":"bash","arguments":"{}"},"no_reply":false,"compacts":false,"steers":false,"#,
        r#""command":{"name":"review","arguments":"all"}}"#,
    );
    for (flag, kind) in [
        ("none", MessageKind::Prompt),
        ("steers", MessageKind::Steering),
        ("hosted", MessageKind::Hosted),
        ("no_reply", MessageKind::NoReply),
        ("compacts", MessageKind::Compaction),
    ] {
        let json = plain.replace(&format!("{flag}\":false"), &format!("{flag}\":true"));
        let message: Message = serde_json::from_str(&json).unwrap();
        assert_eq!(message.kind, kind);
        assert_eq!(serde_json::to_string(&message).unwrap(), json);
    }
}

#[test]
fn an_outcome_of_each_tool_is_written_as_it_was_read() {
    for fields in [
        "",
        r#","changes":[{"path":"a","before":{"kind":"absent"},"after":{"kind":"unkept"}}],"diff":"+","patch_artifact":"p""#,
        r#","journal":{"session":"s","call":"c"},"unlisted":2,"branch":"b","switched":true,"unstashed":["1"]"#,
        r#","untracked":true,"check":false,"output_artifact":"o","exit_code":1"#,
        r#","check":true,"effect":true,"reported":"ab","exit_code":0,"media":[{"mime":"m","name":"n","base64":""}]"#,
        concat!(
            r#","changed_at":[5],"spend":{"steps":1,"calls":2,"usage":{"input":1,"output":2,"reasoning":0,"#,
            r#""cache_read":0,"cache_write":0},"cost_usd":0.5,"unpriced":false}"#,
        ),
        r#","found":0"#,
        r#","seen":{"path":"a","content":"ab"},"loaded":["AGENTS.md"]"#,
        r#","todos":[]"#,
        r#","answers":[["yes"]]"#,
    ] {
        let json = format!(r#"{{"status":"completed","text":"ok"{fields}}}"#);
        let outcome: Outcome = serde_json::from_str(&json).unwrap();
        assert_eq!(serde_json::to_string(&outcome).unwrap(), json);
    }
}
