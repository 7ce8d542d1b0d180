"""What a terminal would hold, with its scrollback, after the few codes that Sprag paints with. No line wraps."""

import re

_STYLE = re.compile(r"\x1b\[[\d;]*m")
_MOVE_OR_MODE = re.compile(r"([\r\n]|\x1b\[[\d?]*[A-Zhl])")
_MARKS = str.maketrans("\u203a\u276f", ">>")


class Screen:
    def __init__(self) -> None:
        self._lines = [""]
        self._row = 0

    def draw(self, output: str) -> None:
        """Sprag erases a line before it writes there, so the cursor's column plays no part."""
        for piece in _MOVE_OR_MODE.split(output):
            if not _MOVE_OR_MODE.fullmatch(piece):
                self._lines[self._row] += piece
            elif piece == "\n":
                self._row += 1
                self._lines += [""] * (self._row + 1 - len(self._lines))
            elif piece.endswith("A"):
                self._row = max(0, self._row - int(piece[2:-1]))
            elif piece.endswith("K"):
                self._lines[self._row] = ""
            elif piece.endswith("J"):
                del self._lines[self._row + 1 :]

    def text(self) -> str:
        """The marks of the editor and of a menu's selected item both read as `>`."""
        return _STYLE.sub("", "\n".join(self._lines)).translate(_MARKS)
