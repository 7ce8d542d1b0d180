"""The time of day jumps, for the server alone."""

import signal

from trials.checks import require, wait_for
from trials.clock import Clock
from trials.faults.scene import Scene, note, require_error
from trials.script import Reply, shell
from trials.world import World

_HOUR_S = 3600
_DAY_S = 24 * _HOUR_S


def approval(world: World) -> None:
    """The clock jumps while an approval is pending"""
    clock, scene = Clock(world), Scene(world)
    play = scene.stage(*(shell(f"touch notes; echo {word} >> notes") for word in ["back", "forth", "expired"]))
    message = scene.session.send(play)
    for shift in [-30 * _DAY_S, -30 * _DAY_S + _HOUR_S]:
        request = scene.session.request()
        clock.shift(shift)
        require(scene.session.respond(request, "allow_once")[0] == 200, "a timely approval was refused")
    request = scene.session.request()
    clock.shift(30 * _DAY_S)
    require_error(scene.session.respond(request, "allow_once"), 409, "expired")
    scene.session.expect(message, "answered")
    scene.ran_once("back", "forth")
    clock.shift(0)
    scene.others_work()
    latest = scene.server.client.get("/sessions")["sessions"][0]["id"]
    require(latest == scene.bystander.id, "sessions are ordered by the clock")


def _jump(scene: Scene, clock: Clock, shift: int, restarts: bool) -> None:
    if restarts:
        scene.server.stop(signal.SIGKILL)
    clock.shift(shift)
    if restarts:
        scene.start_again()


# A restart more than a day later would hold the turn, as it should.
_JUMPS = [(_DAY_S, False), (0, False), (_HOUR_S, True), (-_DAY_S, True)]


def retry(world: World) -> None:
    """It jumps while a retry waits, also across a restart"""
    clock, scene = Clock(world), Scene(world)
    for shift, restarts in _JUMPS:
        world.log.write_text("")
        play = world.model.stage(note("once"), Reply(tokens=["Done."], refusals=[503]))
        message = scene.session.send(play)
        scene.wait_for_log("a model request failed")
        scene.others_work()
        _jump(scene, clock, shift, restarts)
        scene.session.expect(message, "answered")
        play.verify()
    scene.ran_once(*["once"] * len(_JUMPS))


def deadline(world: World) -> None:
    """It jumps before a turn's deadline, also across a restart"""
    clock, scene = Clock(world), Scene(world)
    for shift, restarts in _JUMPS:
        play = scene.stage(shell("echo once >> notes; echo > .git/begun; sleep 3600"))
        message = scene.session.send(play, limits={"max_seconds": 2})
        wait_for("the command to begin", (world.repo / ".git/begun").exists)
        (world.repo / ".git/begun").unlink()
        _jump(scene, clock, shift, restarts)
        breach = scene.session.expect(message, "failed")["failure"]["breach"]
        require(breach["used"] >= breach["limit"] == 2, f"the turn was stopped for {breach}")
    scene.ran_once(*["once"] * len(_JUMPS))
    scene.others_work()
