"""One run of the binary, and what came of it."""

import subprocess
import tempfile

from trials.checks import PATIENCE_S, time_limit
from trials.world import Stream, World


class Invocation:
    def __init__(self, world: World, *arguments: str, stdin: Stream = subprocess.DEVNULL) -> None:
        self._output = world.held.enter_context(tempfile.NamedTemporaryFile(dir=world.root))  # noqa: SIM115
        self.process = world.spawn(*arguments, stdin=stdin, stdout=self._output.file, stderr=self._output.file)

    def ending(self) -> str | None:
        """Both kinds of output, and then the exit status. `None` while it runs."""
        if self.process.poll() is None:
            return None
        self._output.seek(0)
        return f"{self._output.read().decode(errors='replace')}Exit status {self.process.returncode}"

    def finish(self) -> str:
        with time_limit(self.process, PATIENCE_S):
            self.process.wait()
        return str(self.ending())
