//! Adds tasks: all of a batch, or none.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use sprag_config::{CheckoutSettings, Trust};
use sprag_core::{
    Baseline, BatchBudget, Contract, Invocation, Limits, Mask, Placement, Session, SessionId, TaskId, TaskSetup,
    TaskStart, Via,
};
use sprag_engine::{NewMessage, NewTaskSession};
use sprag_git::{Git, Repository};

use crate::cluster::{commits, portable_folder};
use crate::error::refuse;
use crate::folder::RepositoryFolder;
use crate::tasks::{Listed, real_folder, repository_of};
use crate::variables::Variables;
use crate::{Error, Row, Tasks};

pub const MAX_ADDED_TASKS: usize = 5000;
const MAX_CORRECTIONS: u32 = 20;
const MADE_ID_WORDS: usize = 4;
const MADE_ID_BYTES: usize = 28;
/// Left out of an id that is made from a prompt.
const FILLER_WORDS: &str = "a an and for in of on please that the this to with";

#[derive(Clone, Debug)]
pub struct NewTask {
    /// An idempotency key. Without one, a name is made from the prompt.
    pub id: Option<TaskId>,
    /// What it starts from, if not `HEAD`. A local branch is then also the one that it lands on.
    pub from: Option<String>,
    pub after: Option<TaskId>,
    /// Land it as soon as it is done.
    pub lands: bool,
    /// Approve the requests that stay inside the checkout and the sandbox.
    pub auto: bool,
    /// How often one landing may send it back to its session.
    pub max_corrections: u32,
    /// Other agents do its turns.
    pub via: Option<Via>,
    /// These two are for a cluster. See [`Placement`].
    pub labels: Vec<String>,
    pub holds_on_unknown: bool,
    pub command: Option<Invocation>,
    pub message: NewMessage,
}

#[derive(Clone, Debug)]
pub struct NewBatch {
    pub tasks: Vec<NewTask>,
    pub baseline: Baseline,
    /// These two are for all of its tasks together.
    pub max_cost_usd: Option<f64>,
    pub max_tokens: Option<u64>,
}

impl NewTask {
    pub fn new(message: NewMessage) -> Self {
        let max_corrections = Contract::default().max_corrections;
        Self {
            id: None,
            from: None,
            after: None,
            lands: false,
            auto: false,
            max_corrections,
            via: None,
            labels: Vec::new(),
            holds_on_unknown: false,
            command: None,
            message,
        }
    }
}

impl NewBatch {
    pub fn of(tasks: Vec<NewTask>) -> Self {
        Self { tasks, baseline: Baseline::Trusting, max_cost_usd: None, max_tokens: None }
    }
}

/// What the user's repository looks like.
struct Survey {
    /// The full names of its branches that could clash with a task's.
    branches: HashSet<String>,
    /// For `None`, which is `HEAD`, and for each `--from`.
    starts: HashMap<Option<String>, Option<Start>>,
    has_uncommitted: bool,
}

#[derive(Clone)]
struct Start {
    commit: String,
    branch: Option<String>,
}

impl Tasks {
    /// The tasks work in their checkouts' counterpart of `folder`. They are on disk when this returns, and have their
    /// rows in the same order. One whose id exists already is returned as it is.
    pub async fn add(&self, folder: &Path, batch: NewBatch) -> Result<Vec<Row>, Error> {
        let NewBatch { mut tasks, baseline, max_cost_usd, max_tokens } = batch;
        if tasks.len() > MAX_ADDED_TASKS {
            return Err(Error::Invalid(format!("at most {MAX_ADDED_TASKS} tasks can be added at once")));
        }
        let (folder, env) = (real_folder(folder)?, self.engine.env());
        if folder.starts_with(self.engine.data_dir()) {
            return Err(Error::Invalid("this is a task's checkout; add tasks in your repository".into()));
        }
        let repository = repository_of(&folder)?;
        let git = crate::repository::git_in(&repository.worktree, env);
        let settings_folder = env.project_dir(&folder);
        let read_settings = async {
            // Git runs meanwhile.
            tokio::task::yield_now().await;
            Trust::require(settings_folder, env)?;
            CheckoutSettings::load(settings_folder, env)?;
            Ok((Variables::of(env, settings_folder), self.engine.mask(&settings_folder.to_string_lossy())))
        };
        let (mut survey, (variables, mask)) = tokio::try_join!(Survey::of(&git, &tasks), read_settings)?;
        if self.principal.is_some() {
            survey.hide_results(&git).await?;
        }
        let inside = folder.strip_prefix(&repository.worktree).unwrap_or(Path::new(""));
        let placements = self.place(&mut tasks, &repository, inside, &mut survey).await?;

        let mut checked = HashMap::new();
        for (place, via) in tasks.iter_mut().enumerate().filter_map(|(place, new)| Some((place, new.via.as_mut()?))) {
            if !checked.contains_key(&*via) {
                let stored = self.check_via(via, &repository.worktree, &folder).await;
                checked.insert(via.clone(), stored.map_err(|error| error.at(place))?);
            }
            *via = checked[&*via].clone();
        }

        let lock = self.folder.lock().await?;
        let first = self.next_order().await?;
        let shared = Limits { max_cost_usd, max_tokens, ..Limits::default() };
        // A cluster's workers have variables of their own.
        let variables = if self.is_in_cluster() { Variables::default() } else { variables };
        let (stored, credentials) = (variables.store(&self.folder)?, variables.credentials());
        let (mut ids, mut places, mut sessions) = (Vec::new(), Vec::new(), Vec::new());
        let (mut lands_on, mut numbers) = (HashMap::new(), HashMap::new());
        for (place, (mut new, placement)) in tasks.into_iter().zip(placements).enumerate() {
            let plan = async {
                let id = match new.id.take() {
                    Some(id) if ids.iter().any(|other: &TaskId| other.as_str().eq_ignore_ascii_case(id.as_str())) => {
                        return Err(Error::Invalid(format!("the id {id} is used twice; give each task its own")));
                    }
                    Some(id) if self.is_repeated(&id, &new, &mask).await? => return Ok((id, None)),
                    Some(id) => id,
                    None => self.make_id(&new, &mask, &ids, &survey, &mut numbers).await?,
                };
                survey.check_branch(&id)?;
                let (start, branch) = self.start_of(&new, &survey, &lands_on).await?;
                Ok((id, Some((start, branch))))
            };
            let (id, plan) = plan.await.map_err(|error| error.at(place))?;
            ids.push(id.clone());
            let Some((start, branch)) = plan else { continue };
            lands_on.insert(id.clone(), branch.clone());
            let session = SessionId::new(sprag_engine::id_seed());
            let portable = placement.as_ref().map(|_| RepositoryFolder::new(&portable_folder(&session), &self.project));
            let directory: std::path::PathBuf =
                portable.as_ref().unwrap_or(&self.folder).task(&id).checkout().join(inside).components().collect();
            let NewTask { from, lands, auto, max_corrections, via, command, mut message, .. } = new;
            message.limits = message.limits.within(shared);
            let starts_at_head = survey.starts.get(&from).zip(survey.starts.get(&None)).is_some_and(|(own, head)| {
                matches!(start, TaskStart::Commit(_))
                    && own.as_ref().map(|it| &it.commit) == head.as_ref().map(|it| &it.commit)
            });
            let task = TaskSetup {
                id,
                order: first + place as u64,
                git_dir: repository.common_dir().to_string_lossy().into(),
                work_tree: repository.worktree.to_string_lossy().into(),
                settings_folder: settings_folder.to_string_lossy().into(),
                start,
                lands_on: branch,
                left_out_changes: starts_at_head && survey.has_uncommitted,
                lands,
                auto,
                max_corrections,
                batch: (shared != Limits::default()).then_some(BatchBudget { first, max_cost_usd, max_tokens }),
                is_trusted: env.trust_variable().is_some(),
                variables: stored.clone(),
                credentials,
                via,
                placement,
            };
            let (project, principal) = (self.project.clone(), self.principal.clone());
            let directory = directory.to_string_lossy().into();
            places.push(place);
            sessions.push(NewTaskSession {
                id: session,
                project,
                directory,
                task,
                principal,
                baseline,
                command,
                message,
            });
        }
        let added = self.engine.add_tasks(sessions).await.map_err(|(at, error)| match at {
            Some(at) => Error::from(error).at(places[at]),
            None => error.into(),
        })?;

        // The tasks are accepted, whatever becomes of this.
        let scheduled = async { self.schedule_locked(&self.listed(true).await?, &lock).await }.await;
        let obstacles = scheduled.map(|it| it.obstacles).unwrap_or_default();
        drop(lock);
        let mut added: HashMap<_, _> =
            added.into_iter().filter_map(Listed::of).map(|it| (it.id().clone(), it)).collect();
        let mut rows = Vec::new();
        for id in &ids {
            let listed = if let Some(listed) = added.remove(id) { listed } else { self.find(id).await? };
            rows.push(Row::new(obstacles.get(id), listed));
        }
        Ok(rows)
    }

    /// Gives a cluster what its workers need of this clone, and the tasks a model that those have.
    async fn place(
        &self,
        tasks: &mut [NewTask],
        repository: &Repository,
        inside: &Path,
        survey: &mut Survey,
    ) -> Result<Vec<Option<Placement>>, Error> {
        let origin = self.origin_of(repository)?;
        let placement = |(place, new)| self.placement_of(new, origin.as_ref(), inside).map_err(|error| error.at(place));
        let placements = tasks.iter().enumerate().map(placement).collect::<Result<Vec<_>, _>>()?;
        let (Some(cluster), Some(origin)) = (self.cluster.as_deref(), origin) else { return Ok(placements) };

        let git = crate::repository::git_in(&repository.worktree, self.engine.env());
        let pushed = ["for-each-ref", "--format=refs/heads/%(refname:lstrip=3)", "refs/remotes/origin/task"];
        survey.branches.extend(git.lines(&pushed).await?);
        let is_used = |from: &Option<String>| tasks.iter().any(|new| new.after.is_none() && new.from == *from);
        for start in Vec::from_iter(survey.starts.iter().filter(|(from, _)| is_used(from)).flat_map(|(_, start)| start))
        {
            commits::share(cluster, &git, &start.commit).await?;
        }
        // A key that this machine happens to have says nothing about the workers.
        let (settings, mut defaults) =
            (self.engine.settings(&repository.worktree.join(inside).to_string_lossy())?, HashMap::new());
        for new in tasks.iter_mut().filter(|new| new.message.model.is_none() && settings.model.is_none()) {
            let agent = new.message.options.agent.as_ref().and_then(|name| settings.library.agent(name));
            if agent.unwrap_or(settings.library.default_agent()).model.is_none() {
                if !defaults.contains_key(&new.labels) {
                    defaults.insert(new.labels.clone(), cluster.default_model(&origin, &new.labels).await?);
                }
                let none =
                    "no worker has told the cluster of a model; start one that has a key, or name one with --model";
                new.message.model = Some(defaults[&new.labels].clone().ok_or(Error::Refused(none.into()))?);
            }
        }
        Ok(placements)
    }

    /// Whether this task has been added before. Fails if another has its id.
    async fn is_repeated(&self, id: &TaskId, new: &NewTask, mask: &Mask) -> Result<bool, Error> {
        let Some(listed) = self.find_any(id).await? else { return Ok(false) };
        let is_same = |session: &Session| {
            let (Some(first), new_options) = (session.turns.first().map(|turn| &turn.message), &new.message.options)
            else {
                return false;
            };
            let (text, new_text) = match (&first.command, &new.command) {
                (Some(command), Some(again)) if command.name == again.name => (&command.arguments, &again.arguments),
                _ => (&first.text, &new.message.text),
            };
            !mask.tells_apart(text, new_text)
                && (&first.options.contract, &first.options.format) == (&new_options.contract, &new_options.format)
        };
        let is_own = listed.id() == id
            && self.can_see(&listed)
            && listed.task.setup.after() == new.after.as_ref()
            && listed.task.setup.via == new.via;
        if is_own && self.engine.session(&listed.session.id).await?.inspect(is_same).await? {
            return Ok(true);
        }
        Err(Error::IdReused(listed.id().clone()))
    }

    /// The first words of the prompt, with a number if those are taken. `numbers` has the last that the batch has given
    /// to those words, or a batch of like prompts would try them all again for each.
    async fn make_id(
        &self,
        new: &NewTask,
        mask: &Mask,
        taken: &[TaskId],
        survey: &Survey,
        numbers: &mut HashMap<String, u64>,
    ) -> Result<TaskId, Error> {
        let line = new.command.as_ref().map_or(new.message.text.trim_start(), |command| &command.name);
        let line = mask.masked(line.lines().next().unwrap_or_default()).to_ascii_lowercase();
        let words = line.split(|c: char| !c.is_ascii_alphanumeric());
        let words = words.filter(|word| !word.is_empty() && !FILLER_WORDS.split(' ').any(|filler| filler == *word));
        let mut stem = String::new();
        for word in words.take(MADE_ID_WORDS) {
            if stem.len() + word.len() < MADE_ID_BYTES {
                stem = if stem.is_empty() { word.into() } else { format!("{stem}-{word}") };
            }
        }
        let stem = if stem.is_empty() { "task" } else { &stem };
        for number in numbers.get(stem).map_or(1, |last| last + 1).. {
            let name = if number == 1 { stem.into() } else { format!("{stem}-{number}") };
            let id = TaskId::try_from(name).map_err(|error| Error::Invalid(error.to_string()))?;
            if !taken.contains(&id) && !survey.has_branch_of(&id) && self.find_any(&id).await?.is_none() {
                numbers.insert(stem.into(), number);
                return Ok(id);
            }
        }
        unreachable!("only so many names can be taken")
    }

    /// Where it starts, and the branch that it lands on. `earlier` has that branch for the batch's tasks so far.
    async fn start_of(
        &self,
        new: &NewTask,
        survey: &Survey,
        earlier: &HashMap<TaskId, Option<String>>,
    ) -> Result<(TaskStart, Option<String>), Error> {
        let invalid = |why: String| Err(Error::Invalid(why));
        let (start, branch) = match (&new.after, &new.from, survey.starts.get(&new.from).cloned().flatten()) {
            _ if new.max_corrections > MAX_CORRECTIONS => {
                return invalid(format!("a task has at most {MAX_CORRECTIONS} corrections"));
            }
            (Some(_), Some(_), _) => return invalid("a task starts either `after` another or `from` a commit".into()),
            (Some(after), None, _) => match (earlier.get(after), self.find(after).await) {
                (Some(branch), _) => (TaskStart::After(after.clone()), branch.clone()),
                (None, Ok(listed)) => (TaskStart::After(after.clone()), listed.task.setup.lands_on),
                (None, Err(Error::NotFound(_))) => {
                    return invalid(format!("there is no task {after} to start after; add that one first"));
                }
                (None, Err(error)) => return Err(error),
            },
            (None, _, Some(Start { commit, branch })) => {
                let checked_out = || survey.starts.get(&None)?.as_ref()?.branch.clone();
                (TaskStart::Commit(commit), branch.filter(|name| !name.starts_with("task/")).or_else(checked_out))
            }
            (None, Some(from), None) => return invalid(format!("{from:.200} is no commit; name a branch, tag or id")),
            (None, None, None) => return refuse("the repository has no commit for a task to start from; commit first"),
        };
        if new.lands && branch.is_none() {
            return invalid("no branch is checked out for the task to land on; switch to one, or use --from".into());
        }
        Ok((start, branch))
    }
}

impl Survey {
    async fn of(git: &Git, tasks: &[NewTask]) -> Result<Self, Error> {
        let resolve = async {
            let mut starts = HashMap::new();
            for from in [&None].into_iter().chain(tasks.iter().map(|task| &task.from)) {
                if !starts.contains_key(from) {
                    starts.insert(from.clone(), Start::at(git, from.as_deref().unwrap_or("HEAD")).await?);
                }
            }
            Ok(starts)
        };
        let (starts, branches, status) = tokio::try_join!(
            resolve,
            git.lines(&["for-each-ref", "--format=%(refname)", "refs/heads/task"]),
            git.read_start(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"], 1),
        )?;
        Ok(Self { branches: branches.into_iter().collect(), starts, has_uncommitted: !status.is_empty() })
    }

    /// Forgets the starts that only a task's branch has, under any name, since that task may be another token's.
    async fn hide_results(&mut self, git: &Git) -> Result<(), Error> {
        for (_, start) in self.starts.iter_mut().filter(|(from, _)| from.is_some()) {
            let Some(Start { commit, .. }) = start else { continue };
            let unshared = ["rev-list", "-1", commit, "--not", "--exclude=task/*", "--branches", "--tags", "--remotes"];
            if !git.run(&unshared).await?.is_empty() {
                *start = None;
            }
        }
        Ok(())
    }

    fn has_branch_of(&self, id: &TaskId) -> bool {
        let name = format!("refs/heads/{}", id.branch());
        self.branches.iter().any(|other| Path::new(other).starts_with(&name))
    }

    fn check_branch(&self, id: &TaskId) -> Result<(), Error> {
        if self.branches.contains("refs/heads/task") {
            return refuse("git cannot have task/ID beside your branch `task`; rename that with `git branch -m`");
        }
        if self.has_branch_of(id) {
            return Err(Error::Invalid(format!("you have a branch {} already; choose another id", id.branch())));
        }
        Ok(())
    }
}

impl Start {
    /// `None` if `name` is no commit.
    async fn at(git: &Git, name: &str) -> Result<Option<Self>, sprag_git::Error> {
        let full_name = ["rev-parse", "--quiet", "--verify", "--symbolic-full-name", "--end-of-options", name];
        let (commit, full_name) = tokio::join!(git.commit_of(name), git.query(&full_name));
        let branch = full_name.ok().flatten().and_then(|name| name.strip_prefix("refs/heads/").map(Into::into));
        Ok(commit?.map(|commit| Self { commit, branch }))
    }
}
