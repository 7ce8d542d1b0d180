"""The terminal interface, ready for a message."""

import json

from trials.checks import require
from trials.play import Play
from trials.script import DONE, Reply
from trials.terminal import CTRL_D, ENTER, Terminal
from trials.world import World

EMPTY_EDITOR = "> Ask for a change"
IDLE = r"\A(?!.*esc cancels)(?!.*Working)"


class Chat(Terminal):
    def __init__(self, world: World, *arguments: str) -> None:
        super().__init__(world, *arguments)
        world.held.callback(self.close)
        self._world = world
        self.see("trial/scripted")

    def send(self, *script: Reply) -> Play:
        play = self._world.model.stage(*script)
        self.enter(play.prompt + ENTER)
        return play

    def perform(self, *steps: Reply) -> str:
        """The screen after one verified turn."""
        play = self.send(*steps, DONE)
        screen = self.see(IDLE + r".*Done\.")
        play.verify()
        return screen

    def paste_and_send(self, text: str) -> tuple[str, str]:
        """The screen before and after. The model must be sent the text whole."""
        play = self._world.model.stage(DONE)
        self.enter(f"{play.prompt} ")
        self.see(play.prompt)
        self.paste(text)
        before = self.see(r"END|\[paste")
        self.enter(ENTER)
        after = self.see(IDLE + r".*Done\.")
        require(json.dumps(text)[1:-1].encode() in play.last_body, "the model was not sent the whole text")
        return before, after

    def leave(self) -> None:
        self.enter(CTRL_D)
        require(self.exit_status() == 0, f"Ctrl-D ended the program with {self.process.returncode}")
