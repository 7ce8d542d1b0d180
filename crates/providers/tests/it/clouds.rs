//! The clouds' names, prices and errors. `interop/clouds` has their credentials, and compares their requests.

use serde_json::json;
use sprag_config::{ModelSettings, ProviderSettings, Settings};
use sprag_core::Cause;
use sprag_providers::Catalog;

use crate::rig::{Rig, prompt, user};
use crate::server::Answer;

const BEDROCK: &str = "amazon-bedrock/anthropic.claude-sonnet-5-5";

fn catalog(settings: &Settings, variables: &str) -> Catalog {
    Catalog::new(settings, &variables.split(' ').filter_map(|pair| pair.split_once('=')).collect())
}

#[test]
fn credentials_that_every_tool_uses_do_not_make_a_cloud_the_default() {
    let ambient =
        "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b AWS_PROFILE=c GOOGLE_CLOUD_PROJECT=p AZURE_CLIENT_SECRET=s";
    assert_eq!(catalog(&Settings::default(), ambient).providers(), []);
    for (variables, expected) in [
        ("", None),
        ("AWS_BEARER_TOKEN_BEDROCK=k", Some(BEDROCK)),
        ("AWS_BEARER_TOKEN_BEDROCK=k GROQ_API_KEY=k", Some("groq/openai/gpt-oss-120b")),
        ("CLAUDE_CODE_USE_BEDROCK=1 ANTHROPIC_API_KEY=k", Some(BEDROCK)),
        ("CLAUDE_CODE_USE_VERTEX=1 ANTHROPIC_MODEL=claude-opus-5-5", Some("google-vertex-anthropic/claude-opus-5-5")),
        ("CLAUDE_CODE_USE_VERTEX=0", None),
        ("AZURE_RESOURCE_NAME=r", Some("azure/gpt-5.5")),
    ] {
        let default = catalog(&Settings::default(), &format!("{ambient} {variables}")).default_model();
        assert_eq!(default.ok().map(|model| model.to_string()).as_deref(), expected, "{variables}");
    }
}

#[test]
fn a_model_has_its_vendors_window_and_price_under_any_clouds_name() {
    let deployment = ModelSettings { family: Some("gpt-5.5".into()), ..Default::default() };
    let azure = ProviderSettings { models: [("prod".into(), deployment)].into(), ..Default::default() };
    let catalog = catalog(&Settings { providers: [("azure".into(), azure)].into(), ..Default::default() }, "");
    let info = |model: &str| catalog.describe(&model.parse().unwrap()).unwrap();
    for (hosted, own, input_price) in [
        ("amazon-bedrock/global.anthropic.claude-sonnet-4-5-20250929-v1:0", "anthropic/claude-sonnet-4-5", 3.0),
        ("amazon-bedrock/eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "anthropic/claude-sonnet-4-5", 3.3),
        ("google-vertex/claude-sonnet-4-5@20250929", "anthropic/claude-sonnet-4-5", 3.0),
        ("azure/prod", "openai/gpt-5.5", 5.0),
    ] {
        let (hosted, own) = (info(hosted), info(own));
        assert_eq!(hosted.price.map(|price| price.input), Some(input_price), "{}", hosted.id);
        assert_eq!((hosted.context_tokens, hosted.variants), (own.context_tokens, own.variants));
    }
    assert_eq!(info("azure/unnamed").price, None);
}

#[tokio::test]
async fn bedrock_keeps_a_request_in_its_regions_part_of_the_world() {
    for (region, name, sent) in [
        ("eu-central-1", "anthropic.claude-opus-5-5", "eu.anthropic.claude-opus-5-5"),
        ("us-gov-west-1", "anthropic.claude-opus-5-5", "us-gov.anthropic.claude-opus-5-5"),
        ("sa-east-1", "anthropic.claude-opus-5-5", "anthropic.claude-opus-5-5"),
        ("eu-central-1", "global.anthropic.claude-opus-5-5", "global.anthropic.claude-opus-5-5"),
    ] {
        let rig = Rig::with(&format!("amazon-bedrock/{name}"), |it| it.cloud.region = Some(region.into())).await;
        assert_eq!(rig.sent(&prompt([user("hi")])).await.body["model"], sent);
    }
}

#[tokio::test]
async fn the_clouds_errors_are_told_apart() {
    let aws = |status, code: &str, message: &str| {
        Answer::json(status, &json!({ "message": message }))
            .header("x-amzn-errortype", &format!("{code}:http://a.test"))
    };
    let azure = |status, code: &str, message: &str| {
        Answer::json(status, &json!({ "error": { "code": code, "message": message } }))
    };
    for (model, answer, is_outage, expected) in [
        (
            BEDROCK,
            aws(400, "ThrottlingException", "Too many tokens, please wait before trying again."),
            true,
            "Too many",
        ),
        (BEDROCK, aws(429, "ThrottlingException", "Too many tokens per day, please wait."), false, "limits"),
        (BEDROCK, aws(400, "ValidationException", "Input is too long for requested model."), false, "Compact"),
        (BEDROCK, aws(404, "ResourceNotFoundException", "No such model."), false, "us-east-1 offers it"),
        ("azure/m", azure(404, "DeploymentNotFound", "The deployment does not exist."), false, "a deployment in this"),
    ] {
        let error = Rig::new(model).await.read(answer).await.unwrap_err();
        assert!(error.is_outage == is_outage && error.failure.message.contains(expected), "{error:?}");
    }
    let rig = Rig::new("azure/m").await;
    let limited = rig.read(azure(429, "429", "Rate limit exceeded. Please retry after 6 seconds.")).await.unwrap_err();
    assert_eq!(limited.retry_after.map(|wait| wait.as_secs()), Some(6));
    let filtered = rig.read(azure(400, "content_filter", "The response was filtered.")).await.unwrap_err();
    assert_eq!(filtered.failure.cause, Cause::Refusal);
}
