"""The limits of `sprag gate` in a terminal."""

from trials.checks import require, wait_for
from trials.gated import Gated, only
from trials.limits.case import KIB, Case, lines, text
from trials.limits.part import Part
from trials.limits.stopped_clock import StoppedClock
from trials.script import use
from trials.terminal import PAGE_DOWN, PAGE_UP, Terminal
from trials.world import World

# Together they scroll further than any pane reaches.
_ROUNDS, _PAGES_A_ROUND = 7, 100
# How long a look that is due may take to show.
_LOOK_PATIENCE_S = 5


class Watcher:
    """The ways in for an input. Each returns the screen that came of it."""

    def __init__(self, world: World) -> None:
        self._world = world

    def log(self, size: int) -> str:
        """Scrolled to its top. `sprag gate logs` must have its start in any case."""
        output = self._world.root / "output"
        output.write_text("START\n" + text(size - 7, "x" * 98 + "\n") + "\n")
        gated = Gated(self._world, {"commands": {"test": f"cat '{output}'; sleep 3600"}})
        gated.push(only("test"))
        terminal = self._watch("END")
        require("START" in gated.sprag("logs", "test"), "`gate logs` lacks the log's start")
        return _scroll(terminal, PAGE_UP)

    def diff(self, rows: int) -> str:
        self._find_fault(rows)
        return self._watch("START").screen.text()

    def diff_end(self, rows: int) -> str:
        self._find_fault(rows)
        return _scroll(self._watch("START"), PAGE_DOWN)

    def answer_elsewhere(self, milliseconds: int) -> str:
        """The screen so long after its last look at a run that has since passed."""
        gated, variables = self._find_fault(2), dict(self._world.variables)
        clock, terminal = StoppedClock(self._world), self._watch("START")
        # The other commands keep the true time.
        self._world.variables = variables
        gated.sprag("respond", "approve")
        gated.sprag("wait")
        clock.advance(milliseconds)
        return terminal.shows("· passed", _LOOK_PATIENCE_S) or terminal.screen.text()

    def _find_fault(self, rows: int) -> Gated:
        """A run that waits, with a finding in a new file of so many lines."""
        finding = {"severity": "warning", "action": "ask-user", "description": "A doubt", "file": "change"}
        review = self._world.model.stage(use("StructuredOutput", findings=[finding], summary="One doubt"))
        gated = Gated(self._world, {"review": {"instructions": review.prompt}})
        (self._world.repo / "change").write_text(lines(rows) + "\n")
        self._world.commit()
        gated.push(only("review"))
        wait_for("the run to wait", gated.ending, every_s=0.1)
        return gated

    def _watch(self, pattern: str) -> Terminal:
        # Tall enough that the window does not limit the pane.
        terminal = Terminal(self._world, "gate", rows=60)
        self._world.held.callback(terminal.close)
        terminal.see(pattern)
        return terminal


def _scroll(terminal: Terminal, key: str) -> str:
    for _ in range(_ROUNDS):
        # The dialog shows that every key before it has been taken.
        terminal.enter(key * _PAGES_A_ROUND + "x")
        terminal.see("Abort this run")
        terminal.enter("n")
        terminal.see(r"\A(?!.*Abort this run)")
    return terminal.screen.text()


# fmt: off
CASES: list[Case[Watcher]] = [
    # Far past it is still within the 256 KiB that a command's live output may have.
    Case("Terminal: a gate's log", 64 * KIB, 200 * KIB, "START", r"\A(?!.*(START|END)).*xxx",
         lambda it, n: it.log(n), margin=KIB),
    Case("Terminal: a gate's diff", 5000, 1_000_000, r"5000 \+END", r"5000 \+x\n *The rest of this diff",
         lambda it, n: it.diff_end(n)),
    Case("Terminal: a gate's pane", 30, 5000, r" 1 \+START.* 30 \+END", r" 1 \+START.* 30 \+x\n\n",
         lambda it, n: it.diff(n)),
    Case("Terminal: a gate's look at a waiting run, in ms", 1000, 60_000, "· waiting", "· passed",
         lambda it, n: it.answer_elsewhere(n), margin=1),
]
# fmt: on

PART = Part(Watcher, CASES)
