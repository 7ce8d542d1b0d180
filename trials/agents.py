"""Sprag and its peers: how each is run from the command line, and the tool that each offers for a job."""

import argparse
import shlex
from pathlib import Path

from trials.options import program
from trials.script import Reply, shell, use
from trials.world import World

_CODEX_ONLINE_FEATURES = ("plugins", "apps", "daemon_auto_start", "api_key_model_discovery")


class Agent:
    """Sprag and OpenCode 1 have the same commands and tools."""

    def __init__(self, name: str, binary: Path) -> None:
        self.name = name
        self.binary = binary

    def run_arguments(self, world: World, prompt: str) -> list[str]:
        return ["run", prompt]

    def shell(self, command: str) -> Reply:
        return shell(command)

    def read(self, path: str, first: int, count: int) -> Reply:
        return use("read", filePath=path, offset=first, limit=count)

    def search(self, pattern: str) -> Reply:
        return use("grep", pattern=pattern)

    def replace_line(self, path: str, old: str, new: str) -> Reply:
        return use("edit", filePath=path, oldString=old, newString=new)


class OpenCode2(Agent):
    """Its `run` is a client of a service, which the first run starts and leaves running."""

    def run_arguments(self, world: World, prompt: str) -> list[str]:
        # Given a title, it does not ask the model for one.
        return ["run", "--title=A trial", prompt]

    def shell(self, command: str) -> Reply:
        return use("shell", command=command)

    def read(self, path: str, first: int, count: int) -> Reply:
        return use("read", path=path, offset=first, limit=count)

    def replace_line(self, path: str, old: str, new: str) -> Reply:
        return use("edit", path=path, oldString=old, newString=new)


class Codex(Agent):
    """It does everything with commands, as its instructions tell the model to."""

    def run_arguments(self, world: World, prompt: str) -> list[str]:
        window = world.settings["provider"]["trial"]["models"]["scripted"]["limit"]["context"]
        settings = [
            f'model_providers.trial={{name="trial",base_url="{world.model.url}",wire_api="responses"}}',
            'model_provider="trial"',
            'model="scripted"',
            f"model_context_window={window}",
            # A login shell would replace the world's PATH.
            "allow_login_shell=false",
            "analytics.enabled=false",
            "check_for_update_on_startup=false",
            *(f"features.{name}=false" for name in _CODEX_ONLINE_FEATURES),
        ]
        return ["exec", "--sandbox=workspace-write", *(f"--config={setting}" for setting in settings), prompt]

    def shell(self, command: str) -> Reply:
        return use("exec_command", cmd=command)

    def read(self, path: str, first: int, count: int) -> Reply:
        return self.shell(f"sed -n {first},{first + count - 1}p {path}")

    def search(self, pattern: str) -> Reply:
        return self.shell(f"rg -n {shlex.quote(pattern)}")

    def replace_line(self, path: str, old: str, new: str) -> Reply:
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        return self.shell(f"apply_patch <<'EOF'\n{patch}\nEOF")


def add_peers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--opencode2", type=program, metavar="BINARY", help="an OpenCode 2 to compare with")
    parser.add_argument("--codex", type=program, metavar="BINARY", help="a Codex to compare with")


def chosen_peers(options: argparse.Namespace) -> list[Agent]:
    peers = [(OpenCode2, "OpenCode 2", options.opencode2), (Codex, "Codex", options.codex)]
    return [kind(name, binary) for kind, name, binary in peers if binary]
