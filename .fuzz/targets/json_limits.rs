//! Limits on JSON: no value goes uncounted, a cut message is still JSON with the first items of its lists, and a list
//! of tasks reads like plain JSON.

#![no_main]

#[path = "../../crates/lsp/src/cut.rs"]
mod cut;

use cut::{ListCutter, is_cut_mark};
use serde_json::Value;
use sprag_config::parse_json_lines;
use sprag_core::{json_values, screen_rpc};

fn values_in(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(|item| 1 + values_in(item)).sum(),
        Value::Object(fields) => fields.values().map(|field| 1 + values_in(field)).sum(),
        _ => 0,
    }
}

fn is_start_of(cut: &Value, whole: &Value) -> bool {
    match (cut, whole) {
        (Value::Array(cut), Value::Array(whole)) => {
            let kept = cut.len() - usize::from(cut.last().is_some_and(is_cut_mark));
            (cut.len() == whole.len() || (kept < cut.len() && kept < whole.len()))
                && cut[..kept].iter().zip(whole).all(|(cut, whole)| is_start_of(cut, whole))
        }
        (Value::Object(cut), Value::Object(whole)) => {
            cut.keys().eq(whole.keys()) && cut.iter().all(|(key, cut)| is_start_of(cut, &whole[key]))
        }
        _ => cut == whole,
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let whole = serde_json::from_str::<Value>(text);
    for room in [0, 3, 10] {
        let mut cutter = ListCutter::new(room);
        text.as_bytes().chunks(7).for_each(|piece| cutter.push(piece));
        if let Ok(whole) = &whole {
            let cut = serde_json::from_slice(&cutter.kept).expect("the cut has broken the JSON");
            assert!(is_start_of(&cut, whole), "{cut}");
        }
    }
    screen_rpc(text);
    let lines = parse_json_lines("list", text);
    if let Ok(whole) = &whole {
        assert!(values_in(whole) <= json_values(text.as_bytes()));
        assert!(lines.is_ok() || text.contains(['\n', '\r']), "a line of plain JSON is refused");
    }
});
