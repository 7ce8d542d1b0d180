"""What a move, a server or an odd task could get wrong."""

import json
import re

from trials.checks import require, wait_for
from trials.cluster.pool import Cluster
from trials.script import DONE, shell, use
from trials.server import Server


def reshaped(cluster: Cluster) -> None:
    """Renamed, deleted and replaced folders move as they are, with what git wants of a build folder"""
    world, witness = cluster.world, cluster.witness
    for name in "moved/deep/a", "gone/deep/a", "to-file/a", "to-link/a", "to-folder", "node_modules/patched":
        (world.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (world.repo / name).write_text(f"{name}\n")
    (world.repo / ".gitignore").write_text("*.log\nnode_modules\n")
    world.git("add", "--force", ".")
    world.commit()
    first = cluster.machine()
    listing = "find . -name .git -prune -o -printf '%p %m %y %l\\n' | sort"
    look = shell(f"{listing}; grep -r . --exclude-dir=.git | sort; git status --short")
    play = cluster.add(
        "t",
        shell("mkdir -p new/empty; echo n > new/a; echo i > new/a.log; echo i > moved/b.log; echo i > gone/c.log"),
        shell("mv new newer; mv moved elsewhere; rm -r gone to-file to-link to-folder"),
        shell("echo f > to-file; ln -s elsewhere to-link; mkdir to-folder; echo d > to-folder/a; chmod +x README.md"),
        shell("echo patch >> node_modules/patched"),
        look,
        shell(witness.held("long")),
        look,
    )
    witness.wait("long")
    cluster.machine()
    first.lose()
    cluster.wait_for_state("t", "done")
    before, after = (play.results()[play.call_id(step, 0)] for step in (4, 6))
    require(before == after and "patched:patch" in after, f"the restored tree differs:\n{before}\n---\n{after}")


def hooks(cluster: Cluster) -> None:
    """A hook that is lost with its machine is not run again, and checkpoints hold no transcripts"""
    witness = cluster.witness
    held = {"type": "command", "command": f"if grep -q second; then {witness.held('hook')}; fi"}
    cluster.workers_settings["hooks"] = {"PostToolUse": [{"matcher": "Bash", "hooks": [held]}]}
    first = cluster.machine()
    cluster.add("t", shell("echo first > a"), shell("echo second >> a"))
    witness.wait("hook")
    cluster.machine()
    first.lose()
    witness.release("hook")
    require(cluster.result("t", "a") == "first\nsecond\n", "the task should go on")
    cluster.require_no_doubles()
    names = cluster.postgres.sql("SELECT encode(name, 'escape') FROM sprag.files")
    require("transcript" not in names and ".json\n" not in f"{names}\n", f"PostgreSQL has the files of hooks: {names}")


def served(cluster: Cluster) -> None:
    """`serve` finds a task's session, requests and artifacts, and leaves its jobs to the worker"""
    world, witness = cluster.world, cluster.witness
    cluster.machine()
    job = use("bash", command=witness.held("job"), description="A job", background=True)
    play = world.model.stage(shell("seq 100000"), job, use("job", id=1, action="wait"), DONE)
    server = Server(world)
    tasks = f"/projects/{server.client.post('/projects/open', {'path': str(world.repo)})['id']}/tasks"
    asking = {"prompt": "anything", "rules": [{"tool": "bash", "pattern": "*", "action": "ask"}]}
    status, refusal = server.client.request("POST", tasks, {"tasks": [asking]})
    require(status == 400 and "only deny" in str(refusal), f"a rule that a worker drops should be refused: {refusal}")
    added = server.client.post(tasks, {"tasks": [{"id": "t", "prompt": play.prompt}]})
    session = f"/sessions/{added['tasks'][0]['session_id']}"
    server.stop()
    client = Server(world).client

    def allow() -> bool:
        for request in set(re.findall(r"per_\w+", json.dumps(client.get(session)))):
            client.request("POST", f"/permissions/{request}/respond", {"decision": "allow_rule"})
        return "job" in witness.effects

    wait_for("the job", allow, within_s=60, every_s=0.2)
    jobs = wait_for("its row", lambda: client.get(f"{session}/jobs")["jobs"], every_s=0.1)
    require(jobs[0]["state"] == "running", f"a client should not end a worker's job: {jobs}")
    require(client.request("POST", f"{session}/jobs/1/stop")[0] == 400, "nor pretend to stop it")
    witness.release("job")
    cluster.wait_for_state("t", "done")
    require("seen job" in client.get(f"{session}/jobs/1")["output"], "the job should have its true result")
    artifact = re.findall(r'"output_artifact": "([^"]+)"', json.dumps(client.get(session)))[0]
    require("54321" in str(client.get(f"/artifacts/{artifact}")), "the whole output should be served")
    exported = cluster.sprag("session", "export", session.removeprefix("/sessions/"), "--format=json")
    require("54321" in exported, "and exported")
    require(client.request("GET", "/sessions/ses_none")[0] == 404, "any other session should still be missing")


def confined(cluster: Cluster) -> None:
    """A task reaches the worker's disk neither through a link in the place of its folder, nor through its origin"""
    world = cluster.world
    outside = cluster.machine().home / "outside"
    outside.mkdir()
    (world.repo / "sub").symlink_to(outside)
    world.commit()
    (world.repo / "sub").unlink()
    (world.repo / "sub").mkdir()
    cluster.add("link", shell("echo out > escaped"), flags=[f"--dir={world.repo / 'sub'}"])
    require("is a link" in cluster.wait_for_state("link", "failed")["error"], "the task should be told why")
    require(not list(outside.iterdir()), "nothing should be written outside the checkout")

    world.git("remote", "set-url", "origin", f"file://forge.example{cluster.origin.folder}")
    cluster.add("local", shell("true"))
    wait_for("a refusal", lambda: "no worker serves" in cluster.row("local")["activity"], every_s=0.2)


def overlooked(cluster: Cluster) -> None:
    """A task whose signal was missed as the one before it ended still starts"""
    cluster.machine()
    cluster.add("first", shell(f"{cluster.witness.held('first')}; echo one > a"))
    cluster.add("second", shell("cp a b"), flags=["--after=first"])
    cluster.witness.wait("first")
    # Hides it from the write that ends the first, as an `add` that has not committed yet is hidden.
    cluster.postgres.sql("UPDATE sprag.tasks SET demand = 'never' WHERE name = 'second'")
    cluster.witness.release("first")
    cluster.wait_for_state("first", "done")
    cluster.postgres.sql("UPDATE sprag.tasks SET demand = 'now' WHERE name = 'second' AND issued = 0")
    require(cluster.result("second", "b") == "one\n", "the sweep should find it")
