//! The budget that several tasks share. It is summed from the store, since each task has a process of its own.

use std::collections::{HashMap, HashSet};

use sprag_core::{BatchBudget, Breach, Dimension, Failure, ProjectId, SessionId, Summary};
use sprag_store::Query;

use crate::{Engine, Error, SessionHandle};

/// The sessions of a task's batch, as one turn has last seen them.
#[derive(Default)]
pub(crate) struct Batch {
    /// Up to where the store has been read. Only the first look lists all the project's sessions.
    position: Option<u64>,
    members: HashMap<SessionId, Summary>,
}

impl Batch {
    async fn refresh(&mut self, engine: &Engine, project: ProjectId, budget: BatchBudget) -> Result<(), Error> {
        let position = engine.position().await?;
        let query = Query { project: Some(project), active_after: self.position, ..Query::default() };
        let changed = engine.all_sessions(query).await?;
        self.members.extend(changed.into_iter().map(|summary| (summary.id.clone(), summary)));
        let is_member = |session: &&Summary| {
            let mut lineage = std::iter::successors(Some(*session), |it| self.members.get(it.parent.as_ref()?));
            lineage.any(|it| it.task.as_ref().is_some_and(|task| task.setup.batch == Some(budget)))
        };
        let members: HashSet<_> = self.members.values().filter(is_member).map(|it| it.id.clone()).collect();
        self.members.retain(|id, _| members.contains(id));
        self.position = Some(position);
        Ok(())
    }

    /// Why the session may not ask its model again, if its task's batch has spent its budget.
    pub(crate) async fn overspent(&mut self, handle: &SessionHandle) -> Result<Option<Failure>, Error> {
        let (budget, project, root) = {
            let session = handle.log().lock().await?;
            let Some(budget) = session.setup.task.as_ref().and_then(|task| task.batch) else { return Ok(None) };
            (budget, session.setup.project_id.clone(), session.root().clone())
        };
        self.refresh(&handle.engine, project, budget).await?;
        if self.members.get(&root).and_then(|it| it.task.as_ref()).is_some_and(|task| task.progress.has_left_batch) {
            return Ok(None);
        }
        // A subagent that has finished is counted with its parent.
        let counted = || self.members.values().filter(|it| it.parent.is_none() || it.has_work);
        let cost: f64 = counted().filter_map(|it| it.cost_usd).sum();
        let tokens: u64 = counted().map(|it| it.usage.total()).sum();
        let measures = [
            (Dimension::CostUsd, "US dollars", budget.max_cost_usd, cost),
            (Dimension::Tokens, "tokens", budget.max_tokens.map(|max| max as f64), tokens as f64),
        ];
        Ok(measures.into_iter().find_map(|(dimension, unit, limit, used)| {
            let limit = limit.filter(|limit| used >= *limit)?;
            let message = format!("its batch reached its limit on {unit} ({limit}); a new message goes on without it");
            Some(Failure { message, ..Breach { dimension, limit, used }.into() })
        }))
    }
}
