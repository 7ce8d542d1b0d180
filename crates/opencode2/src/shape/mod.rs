//! OpenCode 2's objects, made from a session.

mod ending;
mod input;
mod message;
mod request;
mod session;
mod shell;
mod tool;

pub(crate) use ending::{idle_id, is_continued, is_stopped, outcome, retry};
pub(crate) use input::{Input, inbox_entry, inbox_item, is_delivered, turns_before};
pub(crate) use message::{
    Entry, agent, history, is_assistant, job_reports, requested_compaction, step_end, step_model, summary,
};
pub(crate) use request::{form, form_answer, form_id, forms, permission, permissions, question_id, ruleset};
pub(crate) use session::{creation, listed_session, revert, session_info, title};
pub(crate) use shell::{Shell, output_page, whole_output};
pub(crate) use tool::{own_name, progress, tool_input, tool_name, tool_result};
