"""The work that is replayed. Its facts come from doing it without any agent."""

import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from trials.agents import Agent
from trials.checks import UnavailableError, require
from trials.options import scaled
from trials.tokens import samples
from trials.tokens.replay import Step
from trials.world import World

_PACKAGES = ("asyncio", "concurrent", "email", "http", "importlib", "json", "logging", "multiprocessing", "xml")
_PAGE_LINES = 300
# Sprag and OpenCode 2 both show this many. With more, the trial would compare what each leaves out.
_MAX_MATCHES = 100


def pytest(world: World, agent: Agent, scale: float) -> list[Step]:
    _need("pytest")
    _commit(world, samples.PYTHON)
    failing = _command(world, agent, "pytest", facts=r"^E +(.+)|^FAILED (\S+)|^(\S+\.py:\d+):|(\d+ failed)")
    return [failing, *_fix(world, agent, *samples.PYTHON_FIX), Step(agent.shell("pytest"), [r"=+ \d+ passed"])]


def cargo(world: World, agent: Agent, scale: float) -> list[Step]:
    _need("rustc")
    # Rustup's proxies would look for their toolchains in the world's home.
    toolchain = subprocess.check_output(["rustc", "--print=sysroot"], text=True).strip()
    world.variables["PATH"] = f"{toolchain}/bin{os.pathsep}{world.variables['PATH']}"
    _commit(world, samples.RUST)
    failing = _command(world, agent, "cargo build", facts=r"^(error.+)|--> (src/\S+)|\^ (.+)")
    return [failing, *_fix(world, agent, *samples.RUST_FIX), Step(agent.shell("cargo build"), ["Finished"])]


def search(world: World, agent: Agent, scale: float) -> list[Step]:
    files = _commit_library(world)
    return [_search(agent, files, pattern) for pattern in (r"warnings\.warn\(", "except OSError:", "raise TypeError")]


def session(world: World, agent: Agent, scale: float) -> list[Step]:
    """Reads a page of each module, and looks for the uses of a class that it defines."""
    files, steps = _commit_library(world), []
    modules = (name for name, lines in files.items() if len(lines) >= 100)
    for name in islice(modules, scaled(100, scale)):
        steps.append(_read(agent, name, files[name]))
        if defined := re.search(r"^class (\w{12,})", "\n".join(files[name]), re.MULTILINE):
            steps.append(_search(agent, files, rf"\b{defined[1]}\b"))
    return steps


def _need(program: str) -> None:
    if not shutil.which(program):
        raise UnavailableError(f"{program} is not on the PATH; install it, or leave this work out with --only")


def _commit(world: World, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (world.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (world.repo / name).write_text(text)
    world.commit()


def _commit_library(world: World) -> dict[str, list[str]]:
    """Some of Python's library, which is real code that is sure to be at hand. Returns each file's lines."""
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(path for package in _PACKAGES for path in (library / package).rglob("*.py"))
    files = {str(path.relative_to(library)): path.read_text() for path in paths}
    _commit(world, files)
    return {name: text.split("\n") for name, text in files.items()}


def _command(world: World, agent: Agent, command: str, facts: str) -> Step:
    """Each group that `facts` finds in the command's output is one fact."""
    ran = subprocess.run(command.split(), cwd=world.repo, env=world.variables, capture_output=True, text=True)
    found = ["".join(groups).strip() for groups in re.findall(facts, ran.stdout + ran.stderr, re.MULTILINE)]
    require(ran.returncode != 0 and found, f"{command} should fail with errors, but printed {ran.stderr!r:.300}")
    return Step(agent.shell(command), [re.escape(fact) for fact in dict.fromkeys(found)])


def _fix(world: World, agent: Agent, name: str, old: str, new: str) -> list[Step]:
    lines = (world.repo / name).read_text().split("\n")
    return [_read(agent, name, lines), Step(agent.replace_line(name, old, new), [])]


def _read(agent: Agent, name: str, lines: list[str]) -> Step:
    facts = [re.escape(line) for line in lines[:_PAGE_LINES] if line.strip()]
    return Step(agent.read(name, 1, _PAGE_LINES), facts)


def _search(agent: Agent, files: Mapping[str, list[str]], pattern: str) -> Step:
    """A fact is a match's file, and after that its line's number and text."""
    wanted = re.compile(pattern)
    facts = [
        rf"(?s){re.escape(name)}.*?\b{number}:\s*{re.escape(line.strip())}"
        for name, lines in files.items()
        for number, line in enumerate(lines, 1)
        if wanted.search(line)
    ]
    require(0 < len(facts) <= _MAX_MATCHES, f"this Python's library has {len(facts)} matches of {pattern}")
    return Step(agent.search(pattern), facts)
