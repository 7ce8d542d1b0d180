"""Options that commands share."""

import argparse
import shutil
from collections.abc import Collection
from pathlib import Path


def program(text: str) -> Path:
    found = shutil.which(text)
    if found is None:
        raise argparse.ArgumentTypeError(f"no program at {text}; build it, or give another path")
    return Path(found).absolute()


def fraction(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError("must be above 0 and at most 1")
    return float(text)


def add_only(parser: argparse.ArgumentParser, parts: Collection[str]) -> None:
    described = f"run only these of: {', '.join(parts)}"
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), metavar="PART", help=described)


def scaled(full: int, scale: float, least: int = 2) -> int:
    return max(least, round(full * scale))
