//! `websearch`, with the scripted model standing in for OpenRouter.

use serde_json::{Value, json};

use crate::model::{Step, call, say};
use crate::world::World;

async fn with_router() -> World {
    let mut world = World::new().await;
    let options = world.settings["provider"]["local"]["options"].clone();
    let model = json!({"cost": {"input": 1e6, "output": 0}});
    world.settings["provider"] = json!({"openrouter": {"options": options, "models": {"m": model}}});
    world.settings["model"] = json!("openrouter/m");
    world
}

fn search() -> Step {
    call("websearch", json!({"query": "newest tokio"}))
}

fn is_offered(request: &Value) -> bool {
    request["tools"].as_array().unwrap().iter().any(|tool| tool["function"]["name"] == "websearch")
}

fn searches(world: &World) -> Vec<Value> {
    world.model.requests().into_iter().filter(|it| it["tools"][0]["type"] == "openrouter:web_search").collect()
}

#[tokio::test]
async fn a_search_sends_only_the_query_and_counts_against_the_budget() {
    let world = with_router().await;
    world.model.on("newest tokio", [say("It is 1.55.")]);
    let results = world.play([search()]).await;
    assert!(results[0].starts_with("It is 1.55.") && is_offered(&world.model.requests()[0]), "{results:?}");
    let [request] = &searches(&world)[..] else { panic!("not one search") };
    assert_eq!(request["messages"].as_array().unwrap()[1..], [json!({"role": "user", "content": "newest tokio"})]);

    // Each request costs $10, so only with the search is the budget spent before the second step.
    let ran = world.sprag(&["run", "--max-cost", "15", &world.model.script([search(), say("never")])]).await;
    assert!(ran.code != 0 && !ran.stdout.contains("never"), "{ran:?}");
}

#[tokio::test]
async fn a_refused_search_is_told_to_the_model_and_the_turn_goes_on() {
    let world = with_router().await;
    world.model.refuse(403, "Search is off for this team", |request| request["tools"][0]["function"].is_null());
    let results = world.play([search()]).await;
    assert!(results[0].starts_with("The search failed") && results[0].contains("off for this team"), "{results:?}");
}

#[tokio::test]
async fn nothing_is_searched_where_the_rules_or_the_provider_do_not_allow_it() {
    let mut worlds = vec![World::new().await];
    for (key, value) in [
        ("permission", json!({"websearch": "deny"})),
        ("permission", json!({"network": "deny"})),
        ("sandbox", json!({"network": false})),
    ] {
        worlds.push(with_router().await);
        worlds.last_mut().unwrap().settings[key] = value;
    }
    worlds.push(with_router().await);
    worlds[4].put(".claude/settings.json", json!({"permissions": {"deny": ["WebSearch"]}}).to_string());
    for world in worlds {
        world.play([search()]).await;
        assert!(!is_offered(&world.model.requests()[0]) && world.model.requests().len() == 2, "{}", world.settings);
    }
}
