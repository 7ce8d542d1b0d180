"""The gate's scenario: a push whose test fails, is fixed by the agent, and is delivered."""

import json
import subprocess
from collections.abc import Sequence

from trials.checks import PATIENCE_S, require, time_limit
from trials.crashes import history
from trials.crashes.chores import Errand, append
from trials.crashes.trap import Trace
from trials.script import use
from trials.world import World


def gate(world: World, trace: Trace) -> int:
    review = world.model.stage(use("StructuredOutput", findings=[], summary="Fine"))
    origin, delivered, tests = world.root / "origin.git", world.root / "delivered", world.root / "tests"
    fix = Errand(world.model, [append(delivered, "fix")], last=use("StructuredOutput", summary="Add the tally"))
    # The cue for each task reaches the model in its prompt.
    test = f"git log -1 --format=%s >> '{tests}'; test -f tally || {{ echo {fix.play.prompt}; exit 1; }}"
    settings = {"commands": {"test": test}, "review": {"instructions": review.prompt}}
    (world.repo / "sprag.json").write_text(json.dumps({"gate": settings}))
    world.commit()
    world.git("clone", "--bare", "--template=", "--config=core.logAllRefUpdates=true", ".", str(origin))
    world.git("remote", "add", "origin", str(origin))
    world.git("switch", "--create", "topic")
    (world.repo / "change").write_text("A change\n")
    world.commit()
    _sprag(world, "init")

    # A push that was acknowledged is not repeated.
    require(_push(world, trace.through) or _push(world, []), "the second push was refused too")
    _sprag(world, "wait")

    subjects = world.git("-C", str(origin), "log", "--reverse", "--format=%s", "main..topic").splitlines()
    require(subjects == ["Add files", "sprag(test): Add the tally"], f"origin got {subjects}")
    tested = tests.read_text().splitlines()
    require(tested == subjects, f"each commit should have been tested once, but these were: {tested}")
    pushes = (origin / "logs/refs/heads/topic").read_text().splitlines()
    require(len(pushes) == 1, f"origin's branch moved {len(pushes)} times")
    status = json.loads(_sprag(world, "status", "--json"))
    require(status["delivered"] == pushes[0].split()[1], f"origin got {pushes[0]}, but the run says {status}")
    require(len(status["fixes"]) == 1, f"the run lists the fixes {status['fixes']}")
    delivered.mkdir()
    (delivered / "tally").write_text(world.git("-C", str(origin), "show", "topic:tally"))
    history.verify(fix.play)
    return fix.verify()


def _push(world: World, through: Sequence[str]) -> bool:
    command = [*through, "git", "push", "--quiet", "--push-option=skip=document,lint", "sprag", "topic"]
    with world.log.open("ab") as log:
        process = subprocess.Popen(command, cwd=world.repo, env=world.environment(), stdout=log, stderr=log)
    with time_limit(process, PATIENCE_S):
        return process.wait() == 0


def _sprag(world: World, *arguments: str) -> str:
    process = world.spawn("gate", *arguments, stdout=subprocess.PIPE)
    with time_limit(process, PATIENCE_S):
        output = process.communicate()[0].decode()
    require(process.returncode == 0, f"`gate {arguments[0]}` exited with {process.returncode}: {output}")
    return output
