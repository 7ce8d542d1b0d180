"""The limits of one part of Sprag."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from trials.limits import parts
from trials.limits.case import Case, Way
from trials.limits.wait import Wait
from trials.world import World


@dataclass(frozen=True)
class Part(Generic[Way]):
    way: Callable[[World], Way]
    """Makes the ways in for an input. Each size of a case, and each wait, has a world of its own."""
    cases: Sequence[Case[Way]] = ()
    waits: Sequence[Wait[Way]] = ()


def part_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(parts.__path__)]


def load_part(name: str) -> Part[Any]:
    part: Part[Any] = importlib.import_module(f"{parts.__name__}.{name}").PART
    return part
