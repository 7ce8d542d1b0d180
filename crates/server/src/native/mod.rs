//! The native API. Routes and the OpenAPI document come from one declaration.

mod board;
mod enums;
mod events;
mod input;
mod jobs;
mod overview;
mod overview_row;
mod repositories;
mod routes;
mod run_view;
mod runs;
mod sign_in;
mod sse;
mod stats;
mod task_input;
mod task_view;
mod tasks;
mod timeline;
mod update_view;
mod updates;
mod view;

use axum::http::{Method, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
pub use input::{Contract, Limits};
pub(crate) use stats::PaymentCache;
use utoipa::openapi::schema::{AdditionalProperties, Schema};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi as _, PartialSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
pub use view::{SessionView, Snapshot};

use crate::error::ApiError;
use crate::state::App;

#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(update_view::UpdateView, task_view::BoardUpdate, overview::OverviewUpdate)))]
struct Document;

fn declared() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(routes::health))
        .routes(routes!(routes::open_project))
        .routes(routes!(routes::create_session, routes::list_sessions))
        .routes(routes!(routes::get_session, routes::delete_session))
        .routes(routes!(routes::send_message))
        .routes(routes!(events::stream_events))
        .routes(routes!(updates::stream_session_updates))
        .routes(routes!(updates::stream_all_updates))
        .routes(routes!(routes::get_session_diff))
        .routes(routes!(timeline::get_timeline))
        .routes(routes!(routes::answer))
        .routes(routes!(routes::compact))
        .routes(routes!(routes::cancel))
        .routes(routes!(routes::undo))
        .routes(routes!(routes::redo))
        .routes(routes!(routes::resume))
        .routes(routes!(jobs::list_jobs))
        .routes(routes!(jobs::get_job))
        .routes(routes!(jobs::stop_job))
        .routes(routes!(jobs::get_call_output))
        .routes(routes!(routes::respond))
        .routes(routes!(routes::get_artifact))
        .routes(routes!(tasks::add_tasks, tasks::list_tasks))
        .routes(routes!(tasks::get_task, tasks::remove_task))
        .routes(routes!(tasks::get_task_diff))
        .routes(routes!(tasks::send_to_task))
        .routes(routes!(tasks::answer_task))
        .routes(routes!(tasks::resume_task))
        .routes(routes!(tasks::cancel_task))
        .routes(routes!(tasks::land_task))
        .routes(routes!(board::stream_board))
        .routes(routes!(runs::get_run))
        .routes(routes!(runs::get_run_log))
        .routes(routes!(runs::get_finding_diff))
        .routes(routes!(runs::respond_to_run))
        .routes(routes!(overview::stream_overview))
        .routes(routes!(overview::count_waiting))
        .routes(routes!(stats::get_stats))
        .routes(routes!(sign_in::sign_in))
        .routes(routes!(sign_in::sign_out))
}

pub(crate) fn routes() -> Router<App> {
    Router::from(declared())
        .route("/openapi.json", get(async || Json(openapi())))
        .method_not_allowed_fallback(wrong_method)
}

async fn wrong_method(method: Method) -> ApiError {
    let message = format!("this route does not take {:.20}; the Allow header names its methods", method.as_str());
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", message)
}

/// The OpenAPI document of the native API.
pub fn openapi() -> OpenApi {
    let mut document = declared().into_openapi();
    document.info = Info::new("Sprag", env!("CARGO_PKG_VERSION"));
    let components = document.components.get_or_insert_default();
    components.schemas.insert("Error".into(), ApiError::schema());
    // The derive does not say of an enum's variants that they take no other fields.
    for name in ["AnswerTask", "SignIn"] {
        let Some(RefOr::T(Schema::OneOf(variants))) = components.schemas.get_mut(name) else { continue };
        for variant in &mut variants.items {
            if let RefOr::T(Schema::Object(object)) = variant {
                object.additional_properties = Some(Box::new(AdditionalProperties::FreeForm(false)));
            }
        }
    }
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.add_security_scheme("password", SecurityScheme::Http(Http::new(HttpAuthScheme::Basic)));
    let with = |scheme| SecurityRequirement::new(scheme, [""; 0]);
    document.security = Some(vec![SecurityRequirement::default(), with("token"), with("password")]);
    let error = Content::new(Some(Ref::from_schema_name("Error")));
    let refusal = ResponseBuilder::new().description("Refused").content("application/json", error).build();
    let operations =
        document.paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.post, &mut path.delete]);
    for operation in operations.flatten() {
        operation.responses.responses.insert("default".into(), refusal.clone().into());
        // Its body may be left out. Declared as an `Option`, it could also be null, which is refused.
        if let (Some("undo"), Some(RefOr::T(body))) = (operation.operation_id.as_deref(), &mut operation.request_body) {
            body.required = Some(Required::False);
        }
    }
    document
}
