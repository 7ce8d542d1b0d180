//! A turn's commands, its subagents, another session and the user all write at once. Undo takes back the turn alone.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::{Step, bash, call};
use crate::undo_commands::{UNJOURNALED, as_user, tree};
use crate::world::World;

const SEEDS: std::ops::Range<u64> = 0..4;
const WRITES: usize = 6;
/// The first three are the turn, which writes to the files `t*`. Each party also has a line of `shared`.
const PARTIES: [&str; 5] = ["t", "t", "t", "other", "user"];
const SETUP: &str =
    "for p in t other user; do mkdir $p-dir; for n in 0 1 2; do echo $p $n | tee $p-$n >$p-dir/$n; done; done
    seq 10 10 50 | sed 'G;G' >shared";

/// One write. Parties take turns, since no order could be told between two that have the same file open.
fn write(random: &mut fastrand::Rng, party: usize) -> String {
    let (owner, line) = (PARTIES[party], 1 + 3 * party);
    let [a, b] = [(); 2].map(|()| format!("{owner}{}{}", random.choice(["-", "-dir/"]).unwrap(), random.u8(0..4)));
    let text = random.u32(..);
    let change = match random.u8(0..7) {
        0 => format!("echo {text} >{a}"),
        1 => format!("echo {text} >>{a}"),
        2 => format!("rm -f {a}"),
        3 => format!("mv {a} {b}"),
        4 => format!("chmod 600 {a}"),
        _ => format!("sed -i '{line}s/.*/{text}/' shared"),
    };
    format!("until mkdir ../lock; do sleep 0.002; done 2>/dev/null; {change} 2>/dev/null || :; rmdir ../lock")
}

/// Returns whether the undo went through.
async fn play(seed: u64, prefix: &str) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let writes: [Vec<_>; 5] = std::array::from_fn(|party| (0..WRITES).map(|_| write(&mut random, party)).collect());
    let steps = |party: usize| -> Vec<Step> {
        writes[party].chunks(3).map(|it| bash(&format!("{prefix}; {}", it.join("; ")))).collect()
    };
    let mut world = World::new().await;
    if prefix == UNJOURNALED {
        world.settings["sandbox"] = json!(false);
    }

    // What the others alone make of the files.
    as_user(&world, &format!("{SETUP}; {}", writes[3..].concat().join("; ")));
    let wanted = tree(&world.repo);
    as_user(&world, &format!("git clean -fdq; {SETUP}"));

    let client = world.serve().await;
    let (session, other) = (client.trusted_session().await, client.trusted_session().await);
    let task = |party| {
        call(
            "task",
            json!({"description": "d", "prompt": world.model.script(steps(party)), "subagent_type": "general"}),
        )
    };
    client.send(&session, &world.model.script([task(1).and(task(2))].into_iter().chain(steps(0)))).await;
    client.send(&other, &world.model.script(steps(3))).await;
    let mut user = tokio::process::Command::new("bash");
    user.args(["-c", &writes[4].join("; sleep 0.03; ")]).current_dir(&world.repo);
    assert!(tokio::join!(user.status(), client.answer(&session), client.answer(&other)).0.unwrap().success());

    let before = tree(&world.repo);
    let (status, body) = client.request(reqwest::Method::POST, &format!("{session}/undo"), None).await;
    let after = tree(&world.repo);
    if status != 200 {
        assert!(status == 409 && body["files"][0].is_string() && after == before, "seed {seed}: {body}");
        return false;
    }
    let left = body["unattributed"].as_array().unwrap().iter().filter_map(Value::as_str);
    let left: BTreeSet<_> = left.map(|name| world.repo.join(name)).collect();
    assert_eq!(
        (body["partial"] == true, prefix == UNJOURNALED),
        (!left.is_empty(), !left.is_empty()),
        "seed {seed}: {body}"
    );
    for path in after.keys().chain(wanted.keys()).chain(before.keys()) {
        let expected = if left.contains(path) { &before } else { &wanted };
        assert_eq!(after.get(path), expected.get(path), "seed {seed}: {}", path.display());
    }
    true
}

#[tokio::test]
async fn undo_leaves_what_the_others_made_or_names_what_it_cannot_tell() {
    let seeds = std::env::var("SPRAG_SEEDS")
        .ok()
        .and_then(|range| range.split_once("..").map(|(from, to)| from.parse().unwrap()..to.parse().unwrap()));
    for prefix in ["true", UNJOURNALED] {
        let mut undone = 0;
        for seed in seeds.clone().unwrap_or(SEEDS) {
            undone += usize::from(play(seed, prefix).await);
        }
        println!("`{prefix}`: {undone} undos went through");
        assert!(undone > 0, "every undo was refused");
    }
}
