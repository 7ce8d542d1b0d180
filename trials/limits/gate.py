"""What the gate gets from a branch, its reviewer, its commands and a forge."""

import json
import sys

from trials.checks import wait_for
from trials.gated import FINE, Gated, only
from trials.limits import gh
from trials.limits.case import GIB, MIB, Case, text
from trials.script import use
from trials.world import World

_FORGE_URL = "https://forge.invalid/owner/name"


def review_file(world: World, content: str) -> str:
    """What the reviewer is sent."""
    review = world.model.stage(FINE)
    gated = Gated(world, {"review": {"instructions": review.prompt}})
    (world.repo / "f").write_text(content)
    world.commit()
    gated.push("wait", only("review"))
    return review.last_body.decode()


def report_findings(world: World, count: int) -> str:
    findings = [{"severity": "info", "action": "no-op", "description": f"{n}"} for n in range(count)]
    review = world.model.stage(use("StructuredOutput", findings=findings), FINE)
    passed = Gated(world, {"review": {"instructions": review.prompt}}).push("wait", only("review"))
    return f"{len(review.requests)} requests, passed: {passed}"


def log_of_test(world: World, command: str) -> str:
    gated = Gated(world, {"commands": {"test": command}})
    gated.push("wait", only("test"))
    return gated.sprag("logs", "test")


def noisy_origin(world: World, size: int) -> str:
    """How a run ends if a script that plays ssh prints this much before it serves origin."""
    gated, ssh = Gated(world, {}), world.install("noisy-ssh", f'yes | head -c {size} >&2; exec sh -c "$2"')
    world.git("config", "core.sshCommand", str(ssh))
    world.git("config", "ssh.variant", "simple")
    world.git("remote", "set-url", "origin", f"localhost:{gated.origin}")
    gated.push("wait", only())
    return wait_for("the run to end", gated.ending)


def publish(world: World, **script: object) -> str:
    """How a run ends whose origin seems to be on a forge. Only `gh.py` is ever asked."""
    kept = world.root / "gh.json"
    world.install("gh", f"exec '{sys.executable}' -IS '{gh.__file__}' '{kept}' \"$@\"")
    review = {"instructions": world.model.stage(FINE).prompt}
    gated = Gated(world, {"review": review, "auto_fix": {"ci": 0}, "ci": {"poll_seconds": 1}})
    world.git("remote", "set-url", "origin", _FORGE_URL)
    world.git("config", f"url.{gated.origin}.insteadOf", _FORGE_URL)
    usual = {"origin": str(gated.origin), "checks": 1, "conclusion": "success", "answer_bytes": 0, "log_bytes": 0}
    kept.write_text(json.dumps(usual | script))
    gated.push(only("review", "push"))
    return wait_for("the run to end", gated.ending, every_s=0.1)


# fmt: off
CASES = [
    Case("A diff of 64 MiB", r"\A(?!.*xEND).*It is cut here", lambda world: review_file(world, text(64 * MIB))),
    Case("50,000 findings", "2 requests, passed: True", lambda world: report_findings(world, 50_000)),
    Case("A test that prints 1 GiB", "goes on.*END",
         lambda world: log_of_test(world, f"yes | head -c {GIB}; printf EN; printf D")),
    Case("Git that prints 4 GiB to stderr", r"\Apassed", lambda world: noisy_origin(world, 4 * GIB)),
    Case("A forge's answer of 1 GiB", r"\Awaiting.*over \d+ MiB", lambda world: publish(world, answer_bytes=GIB)),
    Case("A million checks", r"\Awaiting.*more than \d+ pages", lambda world: publish(world, checks=1_000_000)),
    Case("A check's log of 1 GiB", "START.*bytes left out.*END",
         lambda world: publish(world, log_bytes=GIB, conclusion="failure")),
]
# fmt: on
