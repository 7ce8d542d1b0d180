//! Replies that would end a turn although they answer nothing: an empty one, and one that writes its call as text.
//! The model is corrected once. Prose in place of the call that it was told to make is no answer either.

use crate::written_call::{self, WrittenCall};
use crate::{Author, Cause, Channel, Correction, Ending, Failure, Format, Next, Session, Step, Turn};

const AFTER_EMPTY: &str =
    "<note>Your reply was empty. If the work is done, say what came of it. If not, carry on.</note>";

enum NonAnswer<'a> {
    Empty,
    WrittenCall(WrittenCall<'a>),
}

/// What to do about the turn's last reply, which has no calls. `None` if it counts as the answer.
pub(crate) fn judge(session: &Session, turn: &Turn) -> Option<Next> {
    let step = turn.steps.last().filter(|step| step.author == Author::Model)?;
    let mut since_resume = turn.steps.iter().skip(turn.steps_before_resume).filter(|it| it.author == Author::Model);
    let before = since_resume.nth_back(1).filter(|before| before.correction.is_some());
    let has_called = turn.model_steps().any(|step| !step.calls.is_empty());
    let correct = |text: String| Some(Next::Correct(Correction { cause: Cause::Provider, text }));
    let fail = |why: String| Some(Next::FinishTurn(Ending::Failed(Failure::new(Cause::Provider, why))));
    let Some(non_answer) = read(session, turn, step) else {
        return fail(writes_calls_as_text(step, &dropped_call(session, turn, step)?));
    };
    match (non_answer, before.and_then(|before| read(session, turn, before))) {
        // Claude says nothing more when it deems the work done.
        (NonAnswer::Empty, Some(NonAnswer::Empty)) if has_called => None,
        (NonAnswer::Empty, Some(_)) => {
            fail(format!("{} gave no answer. Try again, or choose another model", step.model))
        }
        (NonAnswer::Empty, None) => correct(AFTER_EMPTY.into()),
        (NonAnswer::WrittenCall(call), Some(NonAnswer::WrittenCall(_))) if call.may_be_example && has_called => None,
        (NonAnswer::WrittenCall(call), Some(NonAnswer::WrittenCall(_))) => fail(writes_calls_as_text(step, &call)),
        (NonAnswer::WrittenCall(call), _) => correct(format!(
            "<note>You wrote a call of {} as text, so it did not run and nothing was done.\nMake it as a real tool \
             call. If you only meant to show it, answer again and introduce it as an example.</note>",
            call.tool
        )),
    }
}

fn writes_calls_as_text(step: &Step, call: &WrittenCall<'_>) -> String {
    format!(
        "{} writes its tool calls as text, so its call of {} did not run. Most likely the server's chat template or \
         tool parser does not fit the model (llama.cpp needs --jinja, and vLLM --tool-call-parser), or the model has \
         no support for tools. Fix the server, or choose another model",
        step.model, call.tool
    )
}

/// The call that the model wrote as text, if the turn has made no real one. Whatever `last` claims, nothing was done.
fn dropped_call<'a>(session: &'a Session, turn: &Turn, last: &Step) -> Option<WrittenCall<'a>> {
    let has_called = |turn: &Turn| turn.model_steps().any(|step| !step.calls.is_empty());
    if has_called(turn) {
        return None;
    }
    let mut corrected = turn.model_steps().filter(|step| step.correction.is_some());
    let call = corrected.find_map(|step| match read(session, turn, step)? {
        // A structured answer may be given as text.
        NonAnswer::WrittenCall(call) if call.tool != Format::TOOL => Some(call),
        _ => None,
    })?;
    let was_example = written_call::explains_example(&last.written(Channel::Text), &session.context.as_ref()?.tools)
        || (call.may_be_example && session.turns.iter().any(has_called));
    (!was_example).then_some(call)
}

fn read<'a>(session: &'a Session, turn: &Turn, step: &Step) -> Option<NonAnswer<'a>> {
    let (text, format) = (step.written(Channel::Text), turn.message.options.format.as_ref());
    if text.trim().is_empty() {
        // An answer that must fit a schema is sent back anyway.
        return format.is_none().then_some(NonAnswer::Empty);
    }
    // The schema may ask for something that looks like a call.
    if format.is_some_and(|format| format.schema.to_string().contains("\"arguments\"")) {
        return None;
    }
    written_call::find(&text, &session.context.as_ref()?.tools, &turn.message.text).map(NonAnswer::WrittenCall)
}
