//! What `sprag cluster status` and `sprag doctor` say of a cluster.

use sprag_cluster::{Queue, Server, Status, Worker};
use sprag_engine::Environment;

use crate::doctor::{Finding, Findings};
use crate::exit::Exit;
use crate::format::Format;
use crate::terminal::{self, counted};

pub(super) async fn print(env: &Environment, format: Format) -> anyhow::Result<Exit> {
    let status = sprag_cluster::status(env).await.map_err(super::commands::plain)?;
    if format == Format::Json {
        terminal::print(&serde_json::to_string_pretty(&status)?)?;
        let is_up = status.postgres.fault.is_none() && status.temporal.fault.is_none();
        return Ok(if is_up { Exit::Done } else { Exit::Failed });
    }
    let mut report = Findings::new(format);
    areas(&status).into_iter().try_for_each(|(area, findings)| report.add(area, findings))?;
    Ok(report.finish()?)
}

pub(crate) async fn findings(env: &Environment) -> Vec<Finding> {
    match sprag_cluster::status(env).await {
        Ok(status) => areas(&status).into_iter().flat_map(|(_, findings)| findings).collect(),
        Err(error) => vec![Finding::broken(error)],
    }
}

fn areas(status: &Status) -> [(&'static str, Vec<Finding>); 3] {
    let kept = status.keep_days.map_or("for ever".into(), |days| format!("for {days} days"));
    let postgres =
        server(&status.postgres, format!("PostgreSQL at {}, which keeps ended tasks {kept}", status.postgres.address));
    let temporal = server(&status.temporal, format!("Temporal at {}", status.temporal.address));
    let mut workers = Vec::from_iter(status.workers.iter().map(worker));
    if status.postgres.fault.is_none() && !status.workers.iter().any(Worker::is_alive) {
        workers.push(Finding::warning("no worker is running").remedy("start `sprag worker` on each machine"));
    }
    [("servers", vec![postgres, temporal]), ("workers", workers), ("queues", status.queues.iter().map(queue).collect())]
}

fn server(server: &Server, when_well: String) -> Finding {
    server.fault.as_ref().map_or_else(|| Finding::ok(when_well), Finding::broken)
}

fn worker(worker: &Worker) -> Finding {
    let (presence, offer) = (&worker.presence, &worker.presence.offer);
    let name = format!("{} ({:.8})", presence.host, worker.id);
    if !worker.is_alive() {
        let silence =
            format!("{name} has been silent for {:.0} s, and its tasks go on elsewhere", worker.silent_seconds);
        return Finding::warning(silence)
            .remedy("start `sprag worker` there again. Otherwise it leaves this list in an hour");
    }
    let mut text = format!("{name}: {} of {} in use", presence.running.len(), counted(presence.slots, "slot"));
    for (what, names) in [("labels", &offer.labels), ("serves", &offer.repositories)] {
        text.extend((!names.is_empty()).then(|| format!("; {what} {}", Vec::from_iter(names.clone()).join(", "))));
    }
    text.extend(presence.is_draining.then_some("; draining"));
    match &presence.default_model {
        Some(model) => Finding::ok(format!("{text}; {model}")),
        None => Finding::warning(format!("{text}; no model"))
            .remedy("give it a provider's key; `sprag doctor` there says more"),
    }
}

fn queue(queue: &Queue) -> Finding {
    let Queue { repository, labels, queued, running, paused, waiting, .. } = queue;
    let flags: String = labels.iter().map(|label| format!(" --label {label}")).collect();
    let text = format!("{repository}{flags}: {queued} queued, {running} running, {paused} paused, {waiting} waiting");
    match &queue.obstacle {
        _ if !queue.is_served => Finding::warning(format!("{text}; no worker serves them"))
            .remedy(format!("start `sprag worker --repository {repository}{flags}`")),
        Some(why) => Finding::warning(format!("{text}; one cannot start")).remedy(why.clone()),
        None => Finding::ok(text),
    }
}
