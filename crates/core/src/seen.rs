//! What the model knows of each file, so that it never overwrites a change that it has not seen.

use std::collections::HashMap;

use crate::{Call, Change, ContentId, Intent, Seen, Session, ToolDetail, Version};

impl Session {
    /// The contents of each file as the model last saw or wrote it. Turns that were undone do not count.
    pub fn seen(&self) -> HashMap<String, ContentId> {
        let mut known = Known::new();
        for turn in self.turns_in_effect() {
            known.extend(turn.message.options.seen.iter().map(|Seen { path, content }| (path, content)));
            for step in &turn.steps {
                // The model gets a step's results only when all of its calls have finished.
                let is_delivered = step.calls.iter().all(|call| call.outcome().is_some());
                step.calls.iter().for_each(|call| learn(&mut known, call, is_delivered));
            }
        }
        known.into_iter().map(|(path, content)| (path.clone(), content.clone())).collect()
    }
}

type Known<'a> = HashMap<&'a String, &'a ContentId>;

fn learn<'a>(known: &mut Known<'a>, call: &'a Call, is_delivered: bool) {
    let Some(outcome) = call.outcome() else { return };
    if let ToolDetail::Read { seen, .. } = &outcome.detail
        && (is_delivered || !known.contains_key(&seen.path))
    {
        known.insert(&seen.path, &seen.content);
    }
    let is_edit = matches!(call.intent, Some(Intent::Edit { .. }));
    for Change { path, before, after } in &outcome.files.changes {
        // The model knows the result of its own edit, if it knew what it edited. It does not know what a command wrote.
        let is_known = match (known.get(path), before) {
            (None, _) => true,
            (Some(seen), Version::File { content, .. }) => is_edit && *seen == content,
            (Some(_), _) => is_edit,
        };
        match after {
            _ if !is_known => None,
            Version::File { content, .. } => known.insert(path, content),
            _ => known.remove(path),
        };
    }
}
