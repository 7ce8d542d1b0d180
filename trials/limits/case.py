"""A limit on a size or a count, and how to try it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

KIB, MIB = 1 << 10, 1 << 20
WHOLE, CUT = "END", r"\A(?!.*END)"

Way = TypeVar("Way")


@dataclass(frozen=True)
class Case(Generic[Way]):
    name: str
    limit: int
    far: int
    within: str
    """A pattern that the outcome must match at the limit."""
    past: str
    """And one for just past it, and far past it."""
    run: Callable[[Way, int], str]
    margin: int = 0
    """How far to stay from the limit on either side: it may count a wrapping, or be checked a piece at a time."""

    def sizes(self) -> Iterator[tuple[int, str]]:
        """Each with the pattern for its outcome."""
        yield self.limit - self.margin, self.within
        yield self.limit + self.margin + 1, self.past
        yield self.far, self.past


def text(size: int, filler: str = "x") -> str:
    """Its last word shows whether it was cut."""
    return (filler * (size // len(filler) + 1))[: size - 3] + "END"


def lines(count: int, filler: str = "x") -> str:
    """Its first and last lines show which end was cut."""
    return "\n".join(["START", *[filler] * (count - 2), "END"])
