//! Sign in with ChatGPT, which lets an open-source program use a Plus or Pro plan.

mod id_token;
mod login;
mod refresh;
mod stored;

pub use login::{LoggedOut, LoginError, log_in, log_out, update_models};
pub(crate) use refresh::fetch;
pub use refresh::refresh_if_asked;
pub use stored::{PlanModel, is_logged_in, models};

/// The API that the tokens are for.
pub const API: &str = "https://api.openai.com/v1";
pub const USAGE_PAGE: &str = "https://chatgpt.com/settings/usage";
pub const ADVICE: &str = "Run `sprag auth login chatgpt` to log in again, with an account on Plus or Pro.";
