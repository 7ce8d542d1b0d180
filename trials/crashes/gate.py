"""The gate's scenario: a push whose test fails, is fixed by the agent, and is delivered."""

from trials.checks import require
from trials.crashes import history
from trials.crashes.chores import Errand, append
from trials.crashes.trap import Trace
from trials.gated import FINE, Gated, only
from trials.script import use
from trials.world import World


def gate(world: World, trace: Trace) -> int:
    review = world.model.stage(FINE)
    # The sandbox lets the test command write to the cache.
    delivered, tests = world.root / "delivered", world.home / ".cache/tests"
    fix = Errand(world.model, [append(delivered, "fix")], last=use("StructuredOutput", summary="Add the tally"))
    # The cue for each task reaches the model in its prompt.
    test = f"git log -1 --format=%s >> '{tests}'; test -f tally || {{ echo {fix.play.prompt}; exit 1; }}"
    gated = Gated(world, {"commands": {"test": test}, "review": {"instructions": review.prompt}})
    origin, skip = gated.origin, only("review", "test", "push")

    # A push that was acknowledged is not repeated.
    require(gated.push(skip, through=trace.through) or gated.push(skip), "the second push was refused too")
    gated.sprag("wait")

    subjects = world.git("-C", str(origin), "log", "--reverse", "--format=%s", "main..topic").splitlines()
    require(subjects == ["Add files", "sprag(test): Add the tally"], f"origin got {subjects}")
    tested = tests.read_text().splitlines()
    require(tested == subjects, f"each commit should have been tested once, but these were: {tested}")
    pushes = (origin / "logs/refs/heads/topic").read_text().splitlines()
    require(len(pushes) == 1, f"origin's branch moved {len(pushes)} times")
    status = gated.status()
    require(status["delivered"] == pushes[0].split()[1], f"origin got {pushes[0]}, but the run says {status}")
    require(len(status["fixes"]) == 1, f"the run lists the fixes {status['fixes']}")
    delivered.mkdir()
    (delivered / "tally").write_text(world.git("-C", str(origin), "show", "topic:tally"))
    history.verify(fix.play)
    return fix.verify()
