//! `model`, wherever it is written.

use sprag_core::ModelId;

use crate::ConfigError;
use crate::field::Field;

/// The provider through which another program reaches Sprag, and so never one of Sprag's own.
pub const BRIDGE_PROVIDER: &str = "sprag";

/// Ignores a model of the bridge: that setting is meant for the bridge's host, and Sprag cannot use it.
pub(crate) fn merge_model(model: &mut Option<ModelId>, field: &Field) -> Result<(), ConfigError> {
    if !names_bridge(field) {
        *model = model_id(field)?;
    }
    Ok(())
}

pub(super) fn names_bridge(field: &Field) -> bool {
    matches!(model_id(field), Ok(Some(model)) if model.provider == BRIDGE_PROVIDER)
}

fn model_id(field: &Field) -> Result<Option<ModelId>, ConfigError> {
    field.parse("\"PROVIDER/MODEL\", such as \"anthropic/claude-sonnet-5-6\"", |text| match text {
        "" => Some(None),
        id => id.parse().ok().map(Some),
    })
}
