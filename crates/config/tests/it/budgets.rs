//! Limits and prices.

use anyhow::Result;
use sprag_config::CostSettings;
use sprag_core::Limits;

use crate::machine::Machine;

#[test]
fn of_a_limit_that_two_sources_set_the_lower_holds() -> Result<()> {
    let mut machine = Machine::with_sprag_json(
        r#"{"limits": {"max_steps": 40, "max_tool_calls": 0, "max_tokens": 1e6, "max_context_bytes": 9,
            "max_seconds": 0.5, "max_model_seconds": 30, "max_cost_usd": 2}}"#,
    )?;
    machine.set("SPRAG_CONFIG_CONTENT", r#"{"limits": {"max_steps": 7, "max_cost_usd": 50}}"#);
    let expected = Limits {
        max_steps: Some(7),
        max_tool_calls: Some(0),
        max_tokens: Some(1_000_000),
        max_context_bytes: Some(9),
        max_seconds: Some(0.5),
        max_model_seconds: Some(30.0),
        max_cost_usd: Some(2.0),
    };
    assert_eq!(machine.load()?.limits, expected);
    Ok(())
}

#[test]
fn a_bad_limit_or_price_is_an_error() -> Result<()> {
    let limits = |entry| format!(r#"{{"limits": {{{entry}}}}}"#);
    let cost = |entry| format!(r#"{{"provider": {{"p": {{"models": {{"m": {{"cost": {{{entry}}}}}}}}}}}}}"#);
    for (text, expected) in [
        (limits(r#""max_step": 1"#), r#"did you mean "max_steps""#),
        (limits(r#""max_steps": 0"#), "above zero"),
        (limits(r#""max_steps": 1e10"#), "a smaller number"),
        (limits(r#""max_tool_calls": -1"#), "a whole number"),
        (limits(r#""max_seconds": 0"#), "above zero"),
        (limits(r#""max_cost_usd": "NaN""#), "above zero"),
        (limits(r#""max_cost_usd": "{env:UNSET}""#), "is not set"),
        (cost(r#""input": 1"#), "a price is missing"),
        (cost(r#""input": 1, "output": -1"#), "US dollars"),
    ] {
        let error = Machine::with_sprag_json(&text)?.error();
        assert!(error.starts_with("repo/sprag.json:1: ") && error.contains(expected), "{text}: {error}");
    }
    Ok(())
}

#[test]
fn prices_merge_key_by_key() -> Result<()> {
    let cost = |cost| format!(r#"{{"provider": {{"p": {{"models": {{"m": {{"cost": {cost}}}}}}}}}}}"#);
    let machine = Machine::with_sprag_json(cost(r#"{"cache_read": 0.1}"#))?;
    let earlier = r#"{"input": 1, "output": 2, "context_over_200k": {"input": 3, "output": 4}}"#;
    machine.write("repo/opencode.json", cost(earlier))?;
    let model = &machine.load()?.providers["p"].models["m"];
    let usual = CostSettings { input: Some(1.0), output: Some(2.0), cache_read: Some(0.1), cache_write: None };
    assert_eq!((model.cost, model.long_cost.output), (usual, Some(4.0)));
    Ok(())
}
