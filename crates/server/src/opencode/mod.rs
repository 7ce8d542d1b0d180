//! OpenCode's routes and events, as a projection of our log. None of its shapes is ever stored.

mod audience;
mod error;
mod git;
mod place;
mod projector;
mod routes;
mod shape;
mod stream;

pub(crate) use audience::Audience;
pub(crate) use place::Places;
pub(crate) use routes::routes;
