"""Run tasks on real Temporal and PostgreSQL, and cause each fault that a cluster must survive."""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path

from trials.checks import TrialError, require
from trials.cluster import controls, edges, faults, network, uses
from trials.cluster.pool import Cluster
from trials.options import add_only
from trials.world import World

CASES: dict[str, Callable[[Cluster], None]] = {
    "delivery": faults.delivery,
    "postgres-down": faults.postgres_down,
    "cut-off": faults.cut_off,
    "temporal-down": faults.temporal_down,
    "frozen": faults.frozen,
    "lost": faults.lost,
    "hold": faults.hold,
    "restart": faults.restart,
    "lost-reply": faults.lost_reply,
    "reshaped": edges.reshaped,
    "hooks": edges.hooks,
    "overlooked": edges.overlooked,
    "served": edges.served,
    "confined": edges.confined,
    "side-work": uses.side_work,
    "commands": uses.commands,
    "landing": uses.landing,
    "paused": uses.paused,
    "drain": uses.drain,
    "operator": uses.operator,
    "secrets": uses.secrets,
    "retention": uses.retention,
    "tls": uses.tls,
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_only(parser, CASES)
    controls.add_option(parser)
    parser.add_argument("--jobs", type=int, default=4, help="cases at once; they mostly wait (default: %(default)s)")


def run(options: argparse.Namespace) -> None:
    with multiprocessing.Pool(options.jobs, maxtasksperchild=1) as pool:
        held = pool.starmap(_try, [(options.bin, name, options.without) for name in options.only], chunksize=1)
        pool.close()
        pool.join()
    failed = [name for name, has_held in zip(options.only, held, strict=True) if not has_held]
    require(not failed, f"these failed: {', '.join(failed)}")


def _try(binary: Path, name: str, without: str | None) -> bool:
    network.enter_namespace()
    began = time.monotonic()
    try:
        with World(binary, model_host=network.HUB) as world:
            controls.apply(cluster := Cluster(world), without)
            CASES[name](cluster)
    except TrialError as error:
        print(f"FAILED   {name}: {error}", flush=True)
        return False
    print(f"held     {name} ({time.monotonic() - began:.0f} s): {CASES[name].__doc__}", flush=True)
    return True
