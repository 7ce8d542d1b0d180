"""The `task` commands and the worker's options, with nothing going wrong."""

import json
import signal
import subprocess
import threading
import urllib.request
from http import HTTPStatus

from trials.checks import require, wait_for
from trials.cluster.pool import Cluster
from trials.cluster.servers import PASSWORD
from trials.model import Refusal
from trials.script import DONE, Reply, shell, use

_QUESTION = use("question", "teal", questions=[{"question": "Which colour?", "header": "Colour", "options": []}])


def commands(cluster: Cluster) -> None:
    """Live text, answers, steering, diff, cancel and remove work from a client that has no key"""
    cluster.machine("--slots=1")
    world, witness = cluster.world, cluster.witness
    asks = cluster.add("asks", _QUESTION, shell("echo teal > colour"))
    cluster.add("later", shell("cp colour copy"), flags=["--after=asks"])
    cluster.sprag("task", "wait", code=3)

    # The only slot is free while that one waits.
    stall = threading.Event()
    talks = world.model.stage(Reply(tokens=["Thinking aloud"], stall=stall))
    cluster.sprag("task", "add", "--id=talks", talks.prompt)
    seen = world.root / "watched"
    with seen.open("wb") as output:
        watcher = world.spawn("task", "watch", "talks", "--format=json", stdout=output)
    wait_for("live text", lambda: "Thinking aloud" in seen.read_text())
    stall.set()
    require(watcher.wait() == 0, "`watch` should end with the task")

    cluster.sprag("task", "answer", "asks", "teal")
    cluster.sprag("task", "wait")
    asks.verify()
    require(world.git("show", "task/later:copy") == "teal\n", "`wait` should fetch the branch of the second task")
    require(cluster.row("later")["tokens"] > 0, "a row should have what the task has used")

    cluster.add("long", shell("echo half > done"), shell(witness.held("long")))
    witness.wait("long")
    require("+half" in cluster.tasks.sprag("diff", "long"), "`diff` should show a running task's files")
    steered = world.model.stage(shell(witness.held("steered")), DONE)
    cluster.sprag("task", "send", "long", steered.prompt)
    witness.release("long")
    witness.wait("steered")
    cluster.add("queued", shell(witness.effect("never")))
    cluster.sprag("task", "cancel", "queued")
    cluster.sprag("task", "cancel", "long")
    require(not cluster.machines[0].processes(b"curl") and "never" not in witness.effects, "a cancel should stop it")

    require("changes" in cluster.sprag("task", "remove", "long", code=1), "`remove` should keep unfinished work")
    cluster.sprag("task", "remove", "--force", "long", "queued", "talks", "later", "asks")
    left = cluster.postgres.sql("SELECT (SELECT count(*) FROM sprag.appends) + (SELECT count(*) FROM sprag.blobs)")
    require(left == "0" and "task/" not in cluster.origin.git("branch") + world.git("branch", "-a"), "all should go")


def landing(cluster: Cluster) -> None:
    """An unpushed commit travels with its tasks, and they land here, with a conflict that a worker resolves"""
    cluster.machine()
    world = cluster.world
    (world.repo / "shared").write_text("unpushed\n")
    world.commit()
    world.model.stage_for("the two conflict in", shell(r"sed -i '/^[<=>]\{7\}/d' shared"), DONE)
    for name in "left", "right":
        cluster.add(name, shell(f"echo {name} >> shared"), flags=["--verify=grep -q unpushed shared"])
    cluster.sprag("task", "wait")
    require("+left" in cluster.sprag("session", "diff", cluster.row("left")["session_id"]), "its turns have a diff")
    world.git("switch", "--quiet", "task/left")
    (world.repo / "mine").write_text("mine\n")
    world.commit()
    world.git("switch", "--quiet", "main")
    cluster.sprag("task", "send", "left", world.model.stage(shell("cp mine theirs"), DONE).prompt)
    cluster.sprag("task", "wait")
    cluster.sprag("task", "land", "left", "right")
    require(world.text("theirs") == "mine\n", "a task should go on from the user's commit on its branch")
    require(sorted((world.text("shared") or "").split()) == ["left", "right", "unpushed"], "both should land")

    more = world.model.stage(shell("echo more >> shared"), DONE)
    cluster.sprag("task", "send", "right", more.prompt)
    cluster.add("alone", shell("echo alone > own"), flags=["--land"])
    cluster.sprag("task", "wait")
    cluster.sprag("task", "land", "right")
    require(world.text("own") == "alone\n" and (world.text("shared") or "").count("more") == 1, "each should land")
    require(len(cluster.tasks.landings()) == 4, "main should have moved once for each landing")
    cluster.tasks.verify_clean()


def side_work(cluster: Cluster) -> None:
    """Subagents, jobs, hooks and a batch's budget behave as on one machine"""
    world, witness = cluster.world, cluster.witness
    hook = {"type": "command", "command": "if grep -q forbidden; then echo 'Not here' >&2; exit 2; fi"}
    settings = {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}}
    for machine in (first := cluster.machine()), (second := cluster.machine("--label=spare")):
        (machine.home / ".config/sprag").mkdir(parents=True)
        (machine.home / ".config/sprag/sprag.json").write_text(json.dumps(settings))
    child = world.model.stage(
        shell("echo child > by-child"), shell(witness.held("child")), shell("cp by-child c"), DONE
    )
    play = cluster.add(
        "t",
        shell("echo forbidden", shows="Not here"),
        use("bash", command="echo job > by-job", description="A job", background=True),
        use("job", id=1, action="wait"),
        use("task", description="Help", prompt=child.prompt, subagent_type="general"),
        shell("cat c by-job > all"),
    )
    running = cluster.machine_at(witness.wait("child"))
    running.lose()
    require(cluster.result("t", "all") == "child\njob\n", "the work of a subagent and a job should move too")
    play.verify()
    cluster.require_no_doubles()

    lines = world.root / "batch.jsonl"
    prompts = [world.model.stage(*[shell(f"echo {n}") for n in range(20)], DONE).prompt for _ in range(2)]
    lines.write_text("".join(json.dumps({"id": f"b{n}", "prompt": it}) + "\n" for n, it in enumerate(prompts)))
    (second if running is first else first).wait_until_known()
    cluster.sprag("task", "add", f"--file={lines}", "--batch-max-tokens=20000")
    for name in "b0", "b1":
        require("batch" in cluster.wait_for_state(name, "failed")["error"], "the batch's budget should stop both")


def paused(cluster: Cluster) -> None:
    """A task that waits for its provider gives up its slot"""
    machine, refusals = cluster.machine("--slots=1"), [Refusal(HTTPStatus.TOO_MANY_REQUESTS, retry_after_s=12)]
    cluster.world.model.refuse = lambda: refusals.pop() if refusals else None
    cluster.add("slow", shell("echo slow > a"))
    cluster.wait_for_state("slow", "paused")
    wait_for("its process to leave", lambda: not machine.processes(b"\0cluster\0work\0"))
    require(cluster.result("slow", "a") == "slow\n", "it should go on by itself")


def drain(cluster: Cluster) -> None:
    """On SIGTERM a worker lets the running command finish, and hands the task on"""
    first, witness = cluster.machine("--metrics=0.0.0.0:9464"), cluster.witness
    play = cluster.add("t", shell(f"{witness.held('one')}; echo one > a", "seen one"), shell(witness.effect("two")))
    witness.wait("one")
    second = cluster.machine()
    first.worker.send_signal(signal.SIGTERM)

    def metrics() -> str:
        with urllib.request.urlopen(f"http://{first.host.address}:9464/metrics") as reply:
            return str(reply.read().decode())

    wait_for("the drain", lambda: "\nsprag_worker_draining 1\n" in metrics())
    require("\nsprag_worker_running_tasks 1\n" in metrics(), "the metrics should count the task")
    wait_for("its tasks to hear of it", lambda: any(it["is_draining"] for it in cluster.status()["workers"]))
    witness.release("one")
    require(first.worker.wait(timeout=60) == 0 and not first.processes(), "the worker should leave nothing running")
    require(cluster.result("t", "a") == "one\n" and witness.wait("two") == second.host.address, "it should move")
    play.verify()


def operator(cluster: Cluster) -> None:
    """The operator decides which tasks a worker takes, what it trusts, and what they may do"""
    world, witness = cluster.world, cluster.witness
    cluster.workers_settings["permission"] = {"bash": {"*forbidden*": "deny"}}
    cluster.machine("--repository=elsewhere.example/*", "--label=gpu")
    plain = cluster.machine()
    cluster.add("gpu", shell(witness.effect("gpu")), flags=["--label=gpu"])
    wait_for("a remedy", lambda: "no worker serves" in cluster.row("gpu")["activity"], every_s=0.2)
    require("--label gpu" in cluster.sprag("cluster", "status"), "`status` should say which worker is missing")
    labelled = cluster.machine("--label=gpu", f"--repository={cluster.origin.url}")
    require(witness.wait("gpu") == labelled.host.address, "only the worker with the label should take it")
    labelled.worker.terminate()
    labelled.worker.wait()

    world.settings = {"permission": "allow"}
    flags = ["--auto", "--trust", f"--verify={witness.effect('forbidden-check')}", "--max-corrections=0"]
    cluster.add("loose", shell(witness.effect("forbidden")), flags=flags)
    cluster.wait_for_state("loose", "failed")
    require(list(witness.effects) == ["gpu"], f"the worker's rule should hold, but there was {witness.effects}")

    hook = {"type": "command", "command": witness.effect("hook")}
    (world.repo / "sprag.json").write_text(json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}))
    world.commit()
    world.git("push", "--quiet", "origin", "main")
    cluster.add("untrusted", shell("echo trusted > a"), flags=["--trust"])
    world.variables["SPRAG_TRUST"] = "1"
    require("trust" in cluster.wait_for_state("untrusted", "waiting")["error"], "it should wait for the operator")
    require("hook" not in witness.effects, "a client's trust should not count on the worker")
    plain.worker.terminate()
    plain.worker.wait()
    plain.start()
    cluster.sprag("task", "resume", "untrusted")
    witness.wait("hook")


def secrets(cluster: Cluster) -> None:
    """No key or password reaches PostgreSQL, Temporal, or a command, and no task reads another"""
    world, token = cluster.world, "value-of-a-token-that-commands-may-use"
    world.variables |= {"DEPLOY_TOKEN": token}
    cluster.workers_settings["sandbox"] = {"env": ["DEPLOY_TOKEN"]}
    machine = cluster.machine()
    cluster.add("other", shell("echo private > mine"))
    cluster.wait_for_state("other", "done")
    others = next(machine.folder.glob("ses_*/work/*/other/checkout/mine"))
    play = cluster.add(
        "t",
        shell("env; echo $DEPLOY_TOKEN > leak; git add leak; git commit -qm Leak; echo plain > a"),
        shell(f"cat {others}"),
        use("read", filePath=str(others)),
    )
    require(cluster.result("t", "a") == "plain\n", "the task should be done without that file")
    shown = "".join(play.results().values())
    require("private\n" not in shown and "1: private" not in shown, "another task's checkout should be hidden")
    require("SPRAG_POSTGRES_URL" not in shown and "TEMPORAL_" not in shown, "a command should not see the servers")

    dump = subprocess.run(["pg_dump", cluster.postgres.url], capture_output=True, text=True, check=True).stdout
    history = b"".join(file.read_bytes() for file in world.root.glob("temporal.db*"))
    for secret in token, PASSWORD, "key-of-the-scripted-model", str(machine.folder / cluster.row("t")["session_id"]):
        require(secret not in dump and secret.encode().hex() not in dump, f"PostgreSQL has {secret}")
        require(secret.encode() not in history, f"Temporal has {secret}")
    require(play.prompt in dump and play.prompt.encode() not in history, "only PostgreSQL should have the prompt")


def retention(cluster: Cluster) -> None:
    """`init` can be repeated, and ended tasks go with their logs and checkpoints after the days that it sets"""
    machine = cluster.machine()
    cluster.add("old", shell("echo old > a"))
    cluster.add("asks", _QUESTION)
    cluster.sprag("task", "wait", code=3)
    require("up to date" in cluster.sprag("cluster", "init", "--keep-days=30"), "a second `init` should change nothing")
    cluster.postgres.sql("UPDATE sprag.tasks SET changed_at = now() - interval '31 days'")
    wait_for("the sweep", lambda: [row["id"] for row in cluster.tasks.rows()] == ["asks"], every_s=0.5)
    kept = cluster.postgres.sql("SELECT count(*) FROM sprag.blobs WHERE content = E'old\\n'::bytea")
    require(kept == "0" and cluster.origin.pushes("task/old") == 1, "its files should go, and its branch stay")
    wait_for("the worker to free its disk", lambda: not list(machine.folder.glob("ses_*/work/*/old")), every_s=0.2)

    cluster.postgres.sql("INSERT INTO sprag.migrations VALUES (999)")
    require("newer version" in cluster.sprag("task", "list", code=1), "a newer schema should be refused")


def tls(cluster: Cluster) -> None:
    """By default, PostgreSQL on another host is reached only with TLS and a trusted certificate"""
    postgres, variables = cluster.postgres, cluster.world.variables
    variables["SPRAG_POSTGRES_URL"] = url = postgres.url.partition("?")[0]
    require("TLS" in cluster.sprag("task", "list", code=1), "a server without TLS should be refused")
    key, certificate = postgres.folder / "data/server.key", postgres.folder / "data/server.crt"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=postgres"]
    names = ["-addext", f"subjectAltName=IP:{postgres.host.address}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run([*request, *names, "-keyout", key, "-out", certificate], capture_output=True, check=True)
    subprocess.run(["chown", "65534", key], check=True)
    postgres.sql("ALTER SYSTEM SET ssl = on")
    postgres.crash()
    postgres.restart()
    require("certificate" in cluster.sprag("task", "list", code=1), "an unknown certificate should be refused")
    variables["SPRAG_POSTGRES_URL"] = f"{url}?sslmode=verify-full&sslrootcert={certificate}"
    cluster.sprag("task", "list")
    variables["TEMPORAL_API_KEY"] = "key-for-temporal"
    require("Temporal" in cluster.sprag("cluster", "status", code=1), "a key should never be sent without TLS")
