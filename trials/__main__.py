"""The command line: `python3 -m trials COMMAND`."""

import argparse
import signal
import sys
from importlib import import_module

from trials.checks import TrialError, UnavailableError
from trials.options import fraction, program
from trials.world import use_usual_file_limit

COMMANDS = [
    "bench",
    "cluster",
    "cluster-bench",
    "cluster-night",
    "faults",
    "fixture",
    "growth",
    "limits",
    "night",
    "openapi",
    "order",
    "kills",
    "picture",
    "soak",
    "sweep",
    "tasks",
    "tokens",
    "tui",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m trials", description="Drive a built Sprag from outside.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"trials.commands.{name.replace('-', '_')}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.add_argument("--bin", type=program, default="target/release/sprag", help="default: %(default)s")
        command.add_argument("--scale", type=fraction, default=1.0, help="shrink the work to this share, such as 0.1")
        command.set_defaults(run=module.run)
        module.configure(command)
    options = parser.parse_args()

    use_usual_file_limit()
    # Unwinding closes the world, which ends its processes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options.run(options)
    except (TrialError, UnavailableError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
