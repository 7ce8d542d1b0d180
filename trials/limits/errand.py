"""One `sprag run` that gives its task to another agent."""

import json

from trials import family
from trials.checks import PATIENCE_S, time_limit
from trials.world import World


class Errand:
    def __init__(self, world: World, *flags: str, prompt: str = "Work") -> None:
        self._world = world
        # A pipe would hold the program up while nobody reads it.
        self._output = world.root / "errand.jsonl"
        with self._output.open("wb") as output:
            self.process = world.spawn("run", "--format=json", *flags, prompt, stdout=output)

    def notes(self) -> str | None:
        """What the driver has said so far of its own doings."""
        lines = map(json.loads, self._output.read_bytes().split(b"\n")[:-1])
        return "\n".join(line["text"] for line in lines if line["type"] == "note") or None

    def outcome(self) -> str:
        """Waits for the end."""
        with time_limit(self.process, PATIENCE_S):
            status = self.process.wait()
        return f"exit {status}: {self._output.read_text().strip()} {self._world.log.read_text().strip()}"

    def ended(self) -> str | None:
        """The outcome, once the program and all that it started have gone."""
        return None if self.process.poll() is None or family.living() else self.outcome()
