//! An agent, the built-in ones, and how a definition changes one.

use serde_json::{Map, Value};
use sprag_core::{Action, ModelId, Rule};

use super::restrictions;
use crate::ConfigError;
use crate::field::Field;
use crate::keys::model;

const EXPLORE_PROMPT: &str = "You search a code base for another agent, and change nothing. Start wide with glob and \
grep, then read what matters. Stop once you can answer. Reply with the answer, the paths and lines that support it, \
and anything you looked for and did not find.";

/// The one agent that runs in plan mode.
pub(crate) const PLAN: &str = "plan";

const THEME_COLORS: [&str; 7] = ["primary", "secondary", "accent", "success", "warning", "error", "info"];

/// Options that may stand beside an agent's own keys. Others go under `options`, since APIs refuse unknown fields.
pub(crate) const BARE_OPTIONS: [&str; 7] =
    ["reasoningEffort", "reasoningSummary", "textVerbosity", "thinking", "effort", "top_k", "seed"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    pub name: String,
    pub description: Option<String>,
    pub role: Role,
    pub built_in: bool,
    /// Left out of menus.
    pub hidden: bool,
    /// `#RRGGBB`, or the name of a theme's color.
    pub color: Option<String>,
    pub prompt: Option<String>,
    /// The skills whose instructions follow its prompt.
    pub skills: Vec<String>,
    pub model: Option<ModelId>,
    pub tuning: Tuning,
    pub max_steps: Option<u32>,
    /// It runs in plan mode.
    pub plan: bool,
    /// Its commands can write nothing, unless the settings let it edit.
    pub read_only: bool,
    pub built_in_rules: Vec<Rule>,
    /// From its `tools` and `permission`.
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// A user talks to it.
    Primary,
    /// Another agent gives it a task.
    Subagent,
    #[default]
    All,
}

/// What an agent or a message changes about a model's requests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuning {
    pub variant: Option<String>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub options: Map<String, Value>,
}

fn built_in(name: &str, role: Role, description: &str) -> Agent {
    Agent { name: name.into(), role, description: Some(description.into()), built_in: true, ..Agent::default() }
}

pub(super) fn plan() -> Agent {
    Agent { plan: true, ..built_in(PLAN, Role::Primary, "Reads and plans. Changes nothing.") }
}

pub(super) fn built_ins() -> [Agent; 4] {
    let explore = Agent {
        prompt: Some(EXPLORE_PROMPT.into()),
        read_only: true,
        built_in_rules: ["edit", "mcp", "task", "todowrite"].map(|name| Rule::new(name, "*", Action::Deny)).into(),
        ..built_in("explore", Role::Subagent, "Finds files and answers questions about the code, without editing.")
    };
    let general = built_in("general", Role::Subagent, "Carries out a self-contained task of several steps.");
    [built_in("build", Role::Primary, "Does the work: reads, edits and runs commands."), plan(), general, explore]
}

impl Agent {
    /// A mistake in what restricts the agent is an error. Any other is a warning, and only that key is ignored.
    pub(super) fn merge(&mut self, definition: &Field, disabled: &mut bool) -> Result<(), ConfigError> {
        for (key, field) in definition.properties()? {
            match &*restrictions::normalized(key) {
                "disable" | "disabled" => *disabled = field.boolean()?,
                "mode" => self.role = role(&field)?,
                "steps" | "maxsteps" | "maxturns" => self.max_steps = Some(steps(&field)?),
                plain if restrictions::KEYS.contains(&plain) => {}
                plain => match self.merge_key(key, plain, &field) {
                    Some(outcome) => field.tolerate(outcome),
                    None => {
                        restrictions::refuse_misplaced(plain, &field)?;
                        field.warn("Sprag does not use this key; a field for the model's API goes under \"options\"");
                    }
                },
            }
        }
        self.rules.extend(restrictions::rules(definition)?);
        Ok(())
    }

    /// `None` if the key is unknown.
    fn merge_key(&mut self, key: &str, plain: &str, field: &Field) -> Option<Result<(), ConfigError>> {
        let tuning = &mut self.tuning;
        Some(match plain {
            "name" => Ok(()),
            "description" => field.optional_text().map(|text| self.description = text),
            "prompt" | "system" => field.optional_text().map(|text| self.prompt = text),
            "skills" => field.list(Field::text).map(|names| self.skills = names),
            "hidden" => field.boolean().map(|hidden| self.hidden = hidden),
            "color" => color(field).map(|color| self.color = Some(color)),
            "model" => merge_model(&mut self.model, field),
            "variant" => field.optional_text().map(|name| tuning.variant = name),
            "temperature" => number(field).map(|number| tuning.temperature = Some(number)),
            "topp" => number(field).map(|number| tuning.top_p = Some(number)),
            "options" => field.merge_json(&mut tuning.options),
            _ if BARE_OPTIONS.contains(&key) => {
                field.json().map(|value| drop(tuning.options.insert(key.into(), value)))
            }
            _ => return None,
        })
    }
}

/// `inherit` is Claude Code's word for the session's model.
pub(super) fn merge_model(model: &mut Option<ModelId>, field: &Field) -> Result<(), ConfigError> {
    if field.as_written() != "inherit" {
        return model::merge_model(model, field);
    }
    *model = None;
    Ok(())
}

fn role(field: &Field) -> Result<Role, ConfigError> {
    field.parse(r#""primary", "subagent" or "all""#, |text| match &*restrictions::normalized(text) {
        "primary" => Some(Role::Primary),
        "subagent" => Some(Role::Subagent),
        "all" => Some(Role::All),
        _ => None,
    })
}

fn steps(field: &Field) -> Result<u32, ConfigError> {
    let wanted = "a whole number above zero";
    field.whole_number(wanted)?.try_into().ok().filter(|steps| *steps > 0).ok_or_else(|| field.expected(wanted))
}

fn number(field: &Field) -> Result<f64, ConfigError> {
    field.number("a number, such as 0.2")
}

fn color(field: &Field) -> Result<String, ConfigError> {
    field.parse(r##"a color such as "#FF5733", or a theme's, such as "accent""##, |text| {
        let is_hex =
            text.strip_prefix('#').is_some_and(|it| it.len() == 6 && it.bytes().all(|b| b.is_ascii_hexdigit()));
        (is_hex || THEME_COLORS.contains(&text)).then(|| text.into())
    })
}
