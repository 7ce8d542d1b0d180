//! Sprag's settings, instructions, agents, commands and skills, resolved into plain values.

mod auth;
mod checkout;
mod choice;
mod claude;
mod codex;
mod environment;
mod error;
mod field;
mod file;
mod folders;
mod gate;
mod hooks;
mod http;
mod instructions;
mod jsonc;
mod keys;
mod library;
mod load;
mod no_mistakes;
mod nonoka;
mod opencode2;
mod options;
mod origin;
mod secret;
mod servers;
mod settings;
mod settings_file;
mod sources;
mod substitution;
mod trust;
mod unused;
mod walk;
mod yaml;

pub use auth::{Keys, MAX_KEY_BYTES};
pub use checkout::CheckoutSettings;
pub use choice::save_choice;
pub use environment::Environment;
pub use error::ConfigError;
pub use file::write_privately;
pub use gate::{CiSettings, ExtraGate, GateSettings, GateStep, PathInstructions};
pub use hooks::{Handler, Hook, Hooks, Matcher};
pub use http::{has_proxy, http_client, is_loopback, set_up_tls};
pub use instructions::{Instructions, instructions, nested_instructions};
pub use jsonc::{parse_json_lines, read_json};
pub use keys::cluster::ClusterSettings;
pub use keys::mcp::{McpServer, McpTransport, ToolFilter};
pub use keys::mcp_oauth::McpOAuth;
pub use keys::model::BRIDGE_PROVIDER;
pub use keys::policies::Policies;
pub use keys::programs::{ProgramSettings, Programs};
pub use keys::retention::Retention;
pub use keys::sources::Sources;
pub use library::{
    Agent, Command, CommandSource, Expansion, LISTED_MCP, Library, Piece, Role, Skill, Tuning, split_arguments,
    with_project_dir,
};
pub use nonoka::NonokaSettings;
pub use options::merge_options;
pub use origin::{InvalidOrigin, Origin};
pub use secret::{Secret, Secrets, is_dotenv};
pub use settings::{
    CloudSettings, CompactionSettings, CostSettings, ModelSettings, ProviderSettings, Settings, TerminalSettings,
};
pub use settings_file::SettingsFile;
pub use sources::{Layers, supplies_settings};
pub use sprag_core::SandboxSettings;
pub use trust::Trust;
pub use trust::safeguards::Safeguards;
pub use unused::unused;

/// The JSON Schema of `sprag.json`, for editors.
pub const SCHEMA: &str = include_str!("../sprag.schema.json");
