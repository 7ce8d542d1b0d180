"""Time the same scripted work on Sprag and on the peers that are given."""

import argparse
import json
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import median

from trials import proc
from trials.agents import Agent, Codex, OpenCode2, add_peers, chosen_peers
from trials.checks import TrialError, require, time_limit, wait_for
from trials.client import Subscription
from trials.options import add_only, program, scaled
from trials.play import Play
from trials.project import Project, Tally
from trials.report import Figures, number, percentile, print_table, progress, ratio
from trials.script import DONE, Reply, shell, use, write
from trials.server import OpenCode2Server, Server
from trials.tasked import Tasks
from trials.turns import new_session, perform_together, work
from trials.world import World


def start(world: World, scale: float) -> Figures:
    def once() -> Figures:
        server = Server(world)
        play = work(server)
        figures = _start_figures(server, play, answered=time.monotonic())
        server.stop(signal.SIGKILL)
        return figures

    return _typical(once, scaled(5, scale, least=1))


def steps(world: World, scale: float) -> Figures:
    project, count = Project(world, scaled(2_000, scale)), scaled(20, scale)
    server = _warm_server(world)
    notes = {f"note_{index}.txt": f"Note {index}\n" for index in range(count)}
    tally = Tally(world, "tally", count)
    scripts = {
        "Read step, ms": project.reads(count),
        "Write step, ms": [write(world.repo / name, text) for name, text in notes.items()],
        "Shell step, ms": tally.steps,
        "Grep step, ms": project.searches(count),
    }
    figures = {label: median(work(server, *script).steps_ms()) for label, script in scripts.items()}
    require(all(world.text(name) == text for name, text in notes.items()), "a file was not written")
    tally.verify()
    return figures


def tree(world: World, scale: float) -> Figures:
    files, tally = scaled(20_000, scale), Tally(world, "tally", scaled(20, scale))
    Project(world, files)
    play = work(_warm_server(world), *tally.steps)
    tally.verify()
    return {f"Shell step in {files:,} files, ms": median(play.steps_ms())}


def journal(world: World, scale: float) -> Figures:
    files, server = scaled(5_000, scale), _warm_server(world)
    Project(world, files)
    world.git("archive", "--output=.git/src.tar", "HEAD", "src")
    unpack = 'tar -xf .git/src.tar -C "$(mktemp -d copy.XXXXXX)"'

    def once() -> Figures:
        began = time.monotonic()
        subprocess.run(["bash", "-c", unpack], cwd=world.repo, check=True)
        bare_ms = (time.monotonic() - began) * 1000
        step_ms = work(server, shell(f"{unpack} && echo unpacked", shows="unpacked")).steps_ms()[0]
        return {f"Unpacking {files:,} files, times the bare command": step_ms / bare_ms}

    return _typical(once, scaled(5, scale, least=1))


def history(world: World, scale: float) -> Figures:
    count = scaled(200, scale)
    reads = Project(world, count).reads(count)
    last_tenth = work(_warm_server(world), *reads).steps_ms()[-scaled(count, 0.1) :]
    return {f"Step {count} of a session, ms": median(last_tenth)}


def tokens(world: World, scale: float) -> Figures:
    server = _warm_server(world)
    with closing(Subscription(server.client, "/event")) as subscription:
        wait_for("the stream's greeting", lambda: subscription.events)
        lags_ms = _token_lags_ms(server, subscription, scaled(500, scale))
        count, before = scaled(50_000, scale), proc.cpu_s(server.pid)
        work(server, last=Reply(tokens=["more "] * count))
        cpu_s = proc.cpu_s(server.pid) - before
    return {
        "Token lag p50, ms": percentile(lags_ms, 50),
        "Token lag p99, ms": percentile(lags_ms, 99),
        "CPU per token, µs": cpu_s / count * 1e6,
    }


def sessions(world: World, scale: float) -> Figures:
    count, script = scaled(100, scale), Project(world, 200).slow_turn()
    server = _warm_server(world)
    turns = [(new_session(server), world.model.stage(*script)) for _ in range(count)]
    cpu_before, began = proc.cpu_s(server.pid), time.monotonic()
    perform_together(server, turns)
    figures = {
        f"{count} sessions at once: time, s": time.monotonic() - began,
        f"{count} sessions at once: CPU, s": proc.cpu_s(server.pid) - cpu_before,
        f"{count} sessions at once: peak memory, MiB": proc.peak_mib(server.pid),
    }
    for _, play in turns:
        play.verify()
    return figures


def oneshot(world: World, scale: float, agent: Agent) -> Figures:
    Project(world, scaled(2_000, scale))

    def once() -> Figures:
        tally, peaks = Tally(world, "tally", 10, agent.shell), []
        # The peak that wait4 reports would include this interpreter's, from before the exec.
        last = replace(DONE, on_request=lambda: peaks.append(proc.peak_mib(process.pid)))
        play = world.model.stage(*tally.steps, last)
        began = time.monotonic()
        process = world.spawn(*agent.run_arguments(world, play.prompt), stdout=subprocess.PIPE)
        with time_limit(process):
            answer, _ = process.communicate()
        elapsed_ms = (time.monotonic() - began) * 1000
        require(process.returncode == 0, f"the run exited with {process.returncode}")
        require(play.answer.encode() in answer, f"the run printed {answer!r:.300}")
        tally.verify()
        (world.repo / tally.name).unlink()
        # OpenCode 2 works in a service, so the memory of its client would mislead.
        memory = {} if isinstance(agent, OpenCode2) else {"Run of ten commands: peak memory, MiB": peaks[-1]}
        return {"Run of ten commands: time, ms": elapsed_ms, **memory}

    return _typical(once, scaled(5, scale, least=1))


def bridge(world: World, scale: float) -> Figures:
    def once() -> Figures:
        play = world.model.stage(DONE)
        chat = {"type": "chat", "protocol": {"version": "1.2"}, "messages": [{"role": "user", "content": play.prompt}]}
        began = time.monotonic()
        with world.spawn("bridge", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process, time_limit(process):
            answer = _bridge_answer(process, chat)
            elapsed_ms = (time.monotonic() - began) * 1000
        require(answer == play.answer, f"the bridge answered {answer!r:.300}")
        return {"Bridge, spawn to finish, ms": elapsed_ms}

    return _typical(once, scaled(20, scale, least=1))


def tasks(world: World, scale: float) -> Figures:
    def timed_ms(*arguments: str) -> float:
        began = time.monotonic()
        tasked.sprag(*arguments)
        return (time.monotonic() - began) * 1000

    Project(world, scaled(2_000, scale))
    tasked, count, began = Tasks(world), scaled(20, scale), time.monotonic()
    for index in range(count):
        world.git("worktree", "add", "--quiet", "--detach", str(world.root / f"plain_{index}"))
    plain_ms = (time.monotonic() - began) * 1000
    plays = [world.model.stage(shell(f"echo {index} > file"), DONE) for index in range(count)]
    all_ms = sum(timed_ms("add", f"--id=t{index}", play.prompt) for index, play in enumerate(plays)) + timed_ms("wait")
    require(world.git("show", "task/t1:file") == "1\n", "a task's result is wrong")

    # Behind a task that waits for its answer, the next ones start nothing that would disturb the clock.
    asks = world.model.stage(use("question", questions=[{"question": "Go on?", "header": "Go", "options": []}]))
    tasked.sprag("add", "--id=asks", asks.prompt)
    tasked.sprag("wait", code=3)
    adds = [timed_ms("add", "--after=asks", f"Task {index}") for index in range(count)]
    many = world.root / "tasks.jsonl"
    many.write_text('{"prompt": "One of many", "after": "asks"}\n' * (scaled(1_000, scale, 10) - 2 * count - 1))
    tasked.sprag("add", f"--file={many}")
    return {
        "Adding a task, ms": median(adds),
        "20 tasks, times 20 of `git worktree add`": all_ms / plain_ms,
        "Listing 1,000 tasks, ms": median(timed_ms("list", "--format=json") for _ in range(count)),
    }


_SERVED = {it.__name__: it for it in (start, steps, tree, journal, history, tokens, sessions)}
_WITHOUT_PEER = {it.__name__: it for it in (bridge, tasks)}
PARTS = [*_SERVED, "oneshot", *_WITHOUT_PEER]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peer", type=program, metavar="OPENCODE", help="an OpenCode 1 to compare with")
    add_peers(parser)
    add_only(parser, PARTS)


def run(options: argparse.Namespace) -> None:
    def measure(agent: Agent, name: str) -> Figures:
        part = _WITHOUT_PEER[name] if agent is sprag and name in _WITHOUT_PEER else _part_for(agent, name)
        if part is None:
            return {}
        progress(f"{name}: {agent.binary}")
        with World(agent.binary) as world:
            return part(world, options.scale)

    sprag, rows = Agent("Sprag", options.bin), []
    peers = ([Agent("OpenCode", options.peer)] if options.peer else []) + chosen_peers(options)
    # They take turns, so that a change in the machine's load falls on all.
    for name in options.only:
        ours, *theirs = (measure(agent, name) for agent in [sprag, *peers])
        for label, figure in ours.items():
            cells = (cell for it in theirs for cell in (number(it.get(label)), ratio(it.get(label), figure)))
            rows.append([label, number(figure), *cells])
    print_table(["", "Sprag", *(cell for peer in peers for cell in (peer.name, "Ratio"))], rows, options.scale)


def _part_for(agent: Agent, name: str) -> Callable[[World, float], Figures] | None:
    """Most parts use the routes of OpenCode 1, which OpenCode 2 and Codex do not serve."""
    if name == "oneshot":
        return partial(oneshot, agent=agent)
    if isinstance(agent, OpenCode2):
        return partial(_start_opencode2, agent=agent) if name == "start" else None
    return None if isinstance(agent, Codex) else _SERVED.get(name)


def _start_opencode2(world: World, scale: float, agent: Agent) -> Figures:
    """Its own client sends the turn, so the time to the first answer is not the server's alone, and is left out."""

    def once() -> Figures:
        server, play = OpenCode2Server(world), world.model.stage(DONE)
        client = world.spawn(
            *agent.run_arguments(world, play.prompt), f"--server=http://127.0.0.1:{server.client.port}"
        )
        with time_limit(client):
            require(client.wait() == 0, f"the run exited with {client.returncode}")
        play.verify()
        figures = _start_figures(server, play)
        server.stop(signal.SIGKILL)
        return figures

    return _typical(once, scaled(5, scale, least=1))


def _start_figures(server: Server, play: Play, answered: float | None = None) -> Figures:
    return {
        "Start to healthy, ms": (server.healthy - server.spawned) * 1000,
        **({"Start to first answer, ms": (answered - server.spawned) * 1000} if answered else {}),
        "Memory after one turn, MiB": proc.memory_mib(server.pid),
        "First request to the model, KiB": play.requests[0].size / 1024,
    }


def _typical(once: Callable[[], Figures], runs: int) -> Figures:
    """Each figure's median, after one run that makes the database and fills the caches."""
    _, *samples = (once() for _ in range(runs + 1))
    return {label: median(sample[label] for sample in samples) for label in samples[0]}


def _warm_server(world: World) -> Server:
    server = Server(world)
    work(server, shell("echo $((6 * 7))", shows="42"))
    return server


def _token_lags_ms(server: Server, subscription: Subscription, count: int) -> list[float]:
    """From the model's write of each token to a subscriber's read of it, however the server groups them."""
    token = "tick;"

    def arrivals() -> list[float]:
        deltas = (event for event in subscription.events if event.data["type"] == "message.part.delta")
        return [event.arrived for event in deltas for _ in range(event.data["properties"]["delta"].count(token))]

    sent = work(server, last=Reply(tokens=[token] * count, pace_s=0.004)).requests[-1].tokens_sent
    wait_for("every token to reach the subscriber", lambda: len(arrivals()) == count)
    return [(arrived - left) * 1000 for left, arrived in zip(sent, arrivals(), strict=True)]


def _bridge_answer(process: subprocess.Popen[bytes], chat: object) -> str:
    assert process.stdin and process.stdout
    process.stdin.write(json.dumps(chat).encode() + b"\n")
    process.stdin.flush()
    answer = ""
    for event in map(json.loads, process.stdout):
        require(event["type"] != "error", f"the bridge sent {event}")
        if event["type"] == "text_delta":
            answer += event["text"]
        elif event["type"] == "finish":
            return answer
    raise TrialError("the bridge ended before it finished")
