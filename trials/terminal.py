"""The binary in a pseudo-terminal, read frame by frame. The terminal answers no queries."""

import contextlib
import os
import re
import select
import termios
import time

from trials.checks import PATIENCE_S, TrialError, time_limit
from trials.screen import Screen
from trials.world import World

CTRL_C = "\x03"
CTRL_D = "\x04"
ENTER = "\r"

_END_OF_FRAME = b"\x1b[?2026l"
# Spaces go too, because a program may draw them by moving the cursor.
_NOT_GLYPHS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\].*?(?:\x07|\x1b\\)|\s")


class Terminal:
    """Times are those of `time.monotonic`."""

    def __init__(self, world: World, *arguments: str, rows: int = 40, columns: int = 120) -> None:
        self._pty, device = os.openpty()
        termios.tcsetwinsize(device, (rows, columns))
        self._unread = bytearray()
        self.screen = Screen()
        """Takes the frames that `shows` and `see` read. The other methods skip it, so that it adds to no time."""
        self.spawned = self._last_read = time.monotonic()
        # setsid gives the program its controlling terminal, and then becomes it.
        self.process = world.spawn(*arguments, stdin=device, stdout=device, stderr=device, through=["setsid", "-c"])
        self.pid = self.process.pid
        os.close(device)

    def close(self) -> None:
        os.close(self._pty)

    def press(self, keys: str) -> float:
        pressed = time.monotonic()
        os.write(self._pty, keys.encode())
        return pressed

    def enter(self, keys: str) -> None:
        """Types any amount. The program may have to draw before it reads on, so its output is taken meanwhile."""
        with time_limit(self.process, PATIENCE_S), contextlib.suppress(OSError):
            unsent = memoryview(keys.encode())
            os.set_blocking(self._pty, False)
            while unsent and self.process.poll() is None:
                readable, writable, _ = select.select([self._pty], [self._pty], [], 1)
                if readable:
                    self._read(time.monotonic() + 1)
                if writable:
                    unsent = unsent[os.write(self._pty, unsent) :]
        os.set_blocking(self._pty, True)

    def paste(self, text: str) -> None:
        self.enter(f"\x1b[200~{text}\x1b[201~")

    def shows(self, pattern: str, within_s: float = 0.01) -> str | None:
        """The screen's text, as soon as a whole frame leaves it matching."""
        deadline, searched = time.monotonic() + within_s, 0
        while True:
            end = self._unread.rfind(_END_OF_FRAME, max(0, searched - len(_END_OF_FRAME)))
            if end >= 0:
                self.screen.draw(self._unread[:end].decode(errors="replace"))
                del self._unread[: end + len(_END_OF_FRAME)]
            if (end >= 0 or not searched) and re.search(pattern, text := self.screen.text(), re.DOTALL):
                return text
            searched = len(self._unread)
            if not self._read(deadline):
                return None

    def see(self, pattern: str) -> str:
        if (text := self.shows(pattern, PATIENCE_S)) is None:
            ending = self.screen.text()[-300:] + self._rest()[-300:]
            raise TrialError(f"the screen never matched /{pattern}/; it ended with {ending!r}")
        return text

    def frame_with(self, text: str) -> float:
        """Skips to the next frame that draws `text`, and returns when its last byte came."""
        return self.frames_with(text)[0]

    def frames_with(self, *texts: str) -> list[float]:
        """The same for several texts, which may come in any order or in one frame."""
        deadline = time.monotonic() + PATIENCE_S
        times: dict[str, float] = {}
        drawn = ""
        while missing := [text for text in texts if text not in times]:
            if (end := self._unread.find(_END_OF_FRAME)) >= 0:
                drawn = _glyphs(self._unread[:end])
                del self._unread[: end + len(_END_OF_FRAME)]
                times |= {text: self._last_read for text in missing if _glyphs(text.encode()) in drawn}
            elif not self._read(deadline):
                raise TrialError(f"no frame drew {missing}; the output ended with {(drawn + self._rest())[-300:]!r}")
        return [times[text] for text in texts]

    def watch(self, seconds: float) -> int:
        """Takes the output for a while, as a terminal would, and returns the number of frames in it."""
        deadline = time.monotonic() + seconds
        while self._read(deadline):
            pass
        *frames, self._unread = self._unread.split(_END_OF_FRAME)
        return len(frames)

    def exit_status(self) -> int:
        deadline = time.monotonic() + PATIENCE_S
        while self.process.poll() is None:
            if time.monotonic() > deadline:
                raise TrialError(f"the program did not exit; its output ended with {self._rest()[-300:]!r}")
            self._read(time.monotonic() + 0.01)
        return self.process.returncode

    def _read(self, deadline: float) -> bool:
        """False once the time is up or the program has closed the terminal."""
        left = deadline - time.monotonic()
        poller = select.poll()
        poller.register(self._pty, select.POLLIN)
        if left > 0 and poller.poll(left * 1000):
            with contextlib.suppress(OSError):  # Linux reports the end of a terminal as EIO.
                output = os.read(self._pty, 1 << 16)
                self._last_read = time.monotonic()
                self._unread += output
                return bool(output)
        return False

    def _rest(self) -> str:
        return self._unread.decode(errors="replace")


def _glyphs(output: bytes | bytearray) -> str:
    return _NOT_GLYPHS.sub("", output.decode(errors="replace"))
