//! Chooses what to change in a request that a provider has refused.
//!
//! Each subject of a refusal has a short list of repairs, from the one that loses least to the one that loses most. The
//! first that has not been tried goes into the log, and the request is sent again at once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sprag_core::{
    ContentId, Event, Failure, Format, MediaInView, MediaProblem, ModelId, Prompt, Repair, Session, Step, Turn,
};
use sprag_providers::{Model, ProviderError, Refused};
use sprag_tools::{is_oversized_image, kind_of};

use crate::{Engine, clock};

/// How many repairs one request gets.
const MAX_REPAIRS: usize = 32;
/// Up to this many new files are left out one at a time, to find the one that is refused.
const MAX_SUSPECTS: usize = 4;
/// How long other sessions trust what one has learned. An account or a server can change.
const REMEMBER_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// Fields that Sprag adds unasked, and whose loss nobody needs to hear of again.
const REMEMBERED_FIELDS: [&str; 3] = ["reasoning.summary", "prompt_cache_key", "include"];
/// How many files or tools a notice names.
const MAX_NAMED: usize = 5;

/// The repairs of the requests to one model.
#[derive(Clone, Copy)]
pub(crate) struct Repairer<'a> {
    pub(crate) model: &'a Model,
    /// Where repairs are remembered for other sessions, if they are.
    pub(crate) data_dir: Option<&'a Path>,
}

impl<'a> Repairer<'a> {
    pub(crate) fn of(engine: &'a Engine, model: &'a Model) -> Self {
        Self { model, data_dir: Some(&engine.0.data_dir) }
    }

    /// The turn's next prompt. A structured answer is asked for with a forced call.
    pub(crate) fn prompt<'s>(&self, session: &'s Session, turn: &Turn) -> Prompt<'s> {
        self.with_remembered(Prompt { force_tool: turn.message.options.format.is_some(), ..session.prompt() })
    }

    /// The event that sends the turn's open step again with one more repair. `None` if nothing is left to try.
    pub(crate) fn retry(&self, session: &Session, turn: &Turn, error: &ProviderError) -> Option<Event> {
        let refusal = error.refusal.as_ref()?;
        let step = turn.open_step().filter(|step| step.repairs.len() < MAX_REPAIRS)?;
        let prompt = self.prompt(session, turn);
        let media = if self.model.takes_images == Some(false) { Vec::new() } else { session.media_in_view() };
        let mut candidates = refusal.subjects.iter().flat_map(|subject| candidates(subject, &prompt, &media, step));
        let repair = candidates.find(|repair| !step.repairs.contains(repair) && !prompt.repairs.contains(repair))?;
        self.remember(&repair);
        let message = format!("Trying again {}. {}", describe(&repair, &media), refusal.message);
        tracing::warn!(session = %session.id, "{message}");
        let failure = Failure { message, ..error.failure.clone() };
        Some(Event::StepRetrying { step: step.id.clone(), failure, retry_at: clock::now(), repair: Some(repair) })
    }

    /// For a request that belongs to no step, such as for a summary, of which only the form can need repair. Returns
    /// whether it has changed the prompt.
    pub(crate) fn repair_form(&self, prompt: &mut Prompt<'_>, error: &ProviderError) -> bool {
        let untried = error.refusal.iter().flat_map(|it| &it.subjects).find_map(|subject| match subject {
            Refused::Form(repair) if !prompt.repairs.contains(repair) => Some(repair.clone()),
            _ => None,
        });
        let Some(repair) = untried.filter(|_| prompt.repairs.len() < MAX_REPAIRS) else { return false };
        self.remember(&repair);
        prompt.repairs.push(repair);
        true
    }

    pub(crate) fn with_remembered<'p>(&self, mut prompt: Prompt<'p>) -> Prompt<'p> {
        for repair in self.remembered().unwrap_or_default() {
            if !prompt.repairs.contains(&repair) {
                prompt.repairs.push(repair);
            }
        }
        prompt
    }

    fn remembered(&self) -> Option<Vec<Repair>> {
        let file = file_of(self.data_dir?, &self.model.id);
        let age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        (age < REMEMBER_FOR).then(|| serde_json::from_slice(&std::fs::read(file).ok()?).ok())?
    }

    /// Spares other sessions, in any process, the refused request. If this fails they are only a little slower.
    fn remember(&self, repair: &Repair) {
        let is_kept = match repair {
            Repair::WithoutField { path, .. } => REMEMBERED_FIELDS.contains(&&**path),
            repair => *repair == Repair::Unforced,
        };
        let mut repairs = self.remembered().unwrap_or_default();
        let Some(data_dir) = self.data_dir.filter(|_| is_kept && !repairs.contains(repair)) else { return };
        repairs.push(repair.clone());
        let file = file_of(data_dir, &self.model.id);
        let _ = file.parent().map(std::fs::create_dir_all);
        let _ = std::fs::write(file, serde_json::json!(repairs).to_string());
    }
}

fn file_of(data_dir: &Path, model: &ModelId) -> PathBuf {
    data_dir.join("repairs").join(ContentId::of(model.to_string().as_bytes()).0)
}

fn candidates(subject: &Refused, prompt: &Prompt<'_>, media: &[MediaInView<'_>], step: &Step) -> Vec<Repair> {
    let without = |problem: MediaProblem, sets: Vec<BTreeSet<usize>>| {
        let files = |set: BTreeSet<usize>| set.into_iter().map(|at| media[at].id.clone()).collect();
        let sets = sets.into_iter().filter(|set| !set.is_empty());
        sets.map(|set| Repair::WithoutMedia { problem, files: files(set) }).collect()
    };
    let everything = || BTreeSet::from_iter(0..media.len());
    match subject {
        Refused::Form(repair) => vec![repair.clone()],
        Refused::Signatures => Vec::from_iter(prompt.has_reply_of(&step.model).then_some(Repair::WithoutSignatures)),
        Refused::Media => without(MediaProblem::Refused, [suspects(media), vec![everything()]].concat()),
        // Many servers cannot say that it is a picture that they do not understand.
        Refused::Unnamed if media.iter().any(|it| it.is_new) => without(MediaProblem::Refused, suspects(media)),
        Refused::Unnamed => Vec::new(),
        Refused::MediaCount | Refused::Size => {
            without(MediaProblem::TooMuch, [oldest(media), vec![everything()]].concat())
        }
        Refused::ToolSchemas(_) | Refused::ToolNames(_) | Refused::ToolCount => tool_repairs(subject, prompt),
    }
}

fn places(media: &[MediaInView<'_>], is_meant: impl Fn(&MediaInView<'_>) -> bool) -> BTreeSet<usize> {
    (0..media.len()).filter(|at| is_meant(&media[*at])).collect()
}

/// The sets of files that may hold the refused one. Older versions stored images without scaling them down.
fn suspects(media: &[MediaInView<'_>]) -> Vec<BTreeSet<usize>> {
    let (oversized, new) = (places(media, |it| is_oversized_image(it.media)), places(media, |it| it.is_new));
    let singles = new.iter().filter(|_| new.len() <= MAX_SUSPECTS).map(|at| BTreeSet::from([*at]));
    let sets = singles.chain([places(media, |it| it.is_new && !it.media.is_image()), new.clone()]);
    [BTreeSet::new()].into_iter().chain(sets).map(|set| &set | &oversized).collect()
}

/// The sets of files to leave out to make room. Half go at a time, so that the next few files fit without a refusal.
fn oldest(media: &[MediaInView<'_>]) -> Vec<BTreeSet<usize>> {
    let (count, new) = (media.len(), places(media, |it| it.is_new));
    let kept = std::iter::successors(Some(new.len().max(count / 2)), |kept| Some(kept / 2)).take_while(|it| *it > 0);
    // If the newest alone is too much, the older ones can stay.
    kept.map(|kept| (0..count - kept).collect()).chain([new]).collect()
}

fn tool_repairs(subject: &Refused, prompt: &Prompt<'_>) -> Vec<Repair> {
    let (mut plain, mut left_out) = (Vec::new(), Vec::new());
    for repair in &prompt.repairs {
        match repair {
            Repair::PlainSchemas { tools } => plain.extend(tools),
            Repair::WithoutTools { tools } => left_out.extend(tools),
            _ => {}
        }
    }
    let offered: Vec<_> = prompt.tools.iter().map(|it| it.name.clone()).filter(|it| !left_out.contains(&it)).collect();
    let is_own = |name: &String| kind_of(name).is_some();
    let foreign: Vec<_> = offered.iter().filter(|name| !is_own(name)).cloned().collect();
    let simplify = |names: &[String]| {
        let tools: Vec<_> = names.iter().filter(|name| !plain.contains(name)).cloned().collect();
        (!tools.is_empty()).then_some(Repair::PlainSchemas { tools })
    };
    let leave_out = |names: &[String]| {
        let tools: Vec<_> = names.iter().filter(|name| *name != Format::TOOL).cloned().collect();
        // A model without its tools could only claim to have done the work.
        let lost = tools.iter().chain(left_out.iter().copied()).filter(|name| is_own(name)).count();
        let has_enough = lost * 2 <= prompt.tools.iter().filter(|tool| is_own(&tool.name)).count();
        (has_enough && (1..offered.len()).contains(&tools.len())).then_some(Repair::WithoutTools { tools })
    };
    let repairs = match subject {
        Refused::ToolSchemas(names) if names.is_empty() => {
            vec![simplify(&foreign), simplify(&offered), leave_out(&foreign)]
        }
        Refused::ToolSchemas(names) => vec![simplify(names), leave_out(names)],
        Refused::ToolNames(names) => vec![leave_out(names)],
        _ => vec![leave_out(&foreign[foreign.len() / 2..])],
    };
    repairs.into_iter().flatten().collect()
}

/// Continues "Trying again".
fn describe(repair: &Repair, media: &[MediaInView<'_>]) -> String {
    match repair {
        Repair::Unforced => "without forcing a tool call".into(),
        Repair::WithoutField { path, .. } => format!("without the field {}", path.trim_start_matches("*.")),
        Repair::ReplyLimit { tokens } => format!("with replies of at most {tokens} tokens"),
        Repair::RenamedReplyLimit => "with another name for the limit on replies".into(),
        Repair::AlternatingRoles => "with the user and the assistant taking turns".into(),
        Repair::SystemAsUser => "with the system prompt in the first message".into(),
        Repair::ShortCallIds => "with shorter ids for calls".into(),
        Repair::ReasoningPlaceholder => "with a placeholder for missing reasoning".into(),
        Repair::SignaturePlaceholder => "with a placeholder for missing signatures".into(),
        Repair::WithoutSignatures => "without the model's earlier reasoning".into(),
        Repair::PlainSchemas { tools } => format!("with a plainer schema for {}", list(tools.iter())),
        Repair::WithoutTools { tools } => format!("without offering {}", list(tools.iter())),
        Repair::WithoutMedia { files, .. } => {
            format!("without {}", list(media.iter().filter(|it| files.contains(&it.id)).map(|it| &it.media.name)))
        }
    }
}

fn list<'a>(mut names: impl Iterator<Item = &'a String>) -> String {
    let named: Vec<_> =
        names.by_ref().take(MAX_NAMED).map(|name| format!("{:?}", sprag_core::abridge(name, 100))).collect();
    match names.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
