"""A provider's stream stalls, or the server is told to stop with its own streams open."""

import socket
import threading
from contextlib import closing

from trials import family
from trials.audience import Audience
from trials.checks import require, wait_for
from trials.client import Subscription
from trials.faults.scene import Scene, note
from trials.native import Session
from trials.script import Reply, shell
from trials.world import World


def _impatient(world: World) -> Scene:
    world.settings["provider"]["trial"]["options"]["chunkTimeout"] = 1000
    return Scene(world)


def stalled(world: World) -> None:
    """The provider stalls in mid-reply, once"""
    scene, mended = _impatient(world), threading.Event()
    play = world.model.stage(note("once"), Reply(tokens=["Said ", "once."], stall=mended))
    message = scene.session.send(play)
    wait_for("the stall", lambda: play.attempts(1))
    scene.others_work()
    scene.wait_for_log("a model request failed")
    mended.set()
    scene.session.expect(message, "answered")
    require(scene.session.snapshot()["messages"][-1]["text"] == play.answer, "the stalled text was kept")
    scene.ran_once("once")


def silent(world: World) -> None:
    """It sends no byte, three times in a row"""
    scene, mended = _impatient(world), threading.Event()
    play = world.model.stage(note("once"), Reply(tokens=["Done."], on_request=mended.wait))
    message = scene.session.send(play)
    scene.others_work()
    wait_for("a third attempt", lambda: play.attempts(1) >= 3)
    failure = wait_for("the turn to wait", lambda: scene.session.snapshot()["waiting"])["failure"]
    require(failure["retryable"] and "chunkTimeout" in failure["message"], f"the turn waits for {failure}")
    mended.set()
    scene.session.expect(message, "answered")
    scene.ran_once("once")


def terminated(world: World) -> None:
    """SIGTERM, with a command, a reply, an approval, subscribers and half a request open"""
    scene, mended, go = Scene(world), threading.Event(), world.root / "go"
    client = scene.server.client
    scene.bystander.perform(scene.stage(shell("sleep 3600 &")))
    # Megabytes, so that the server cannot finish writing to those who do not read.
    reply = world.model.stage(Reply(tokens=["long " * 200] * 8000, stall=mended))
    command = scene.stage(shell(f"echo ran >> notes; until [ -e {go} ]; do sleep 0.02; done; echo end", shows="end"))
    approval = scene.stage(shell("touch notes; echo approved >> notes"))
    sessions = [Session.open(client, world.repo) for _ in range(3)]
    paths = ["/event", "/global/event", f"{sessions[0].path}/events"]
    readers = [Subscription(client, path) for path in paths]
    stuck = [Audience(client, path, reading=0, stuck=2) for path in paths]
    plays = [reply, command, approval]
    messages = [session.send(play) for session, play in zip(sessions, plays, strict=True)]
    request = sessions[2].request()
    wait_for("the reply", lambda: reply.requests and len(reply.requests[0].tokens_sent) == 8000)
    wait_for("the command", lambda: world.text("notes"))

    with closing(socket.create_connection(("127.0.0.1", client.port))) as half:
        half.sendall(b"POST /sessions HTTP/1.1\r\nhost: localhost\r\ncontent-length: 100\r\n\r\n{")
        require(scene.server.stop() == 0, "the server did not exit with 0")
    for stream in readers + stuck:
        stream.close()

    mended.set()
    go.touch()
    wait_for("the command to end, and no background child to be left", lambda: not family.living())
    scene.start_again()
    sessions = [Session(scene.server.client, session.id) for session in sessions]
    require(sessions[2].respond(request, "allow_once")[0] == 200, "the request did not survive")
    for session, message, play in zip(sessions, messages, plays, strict=True):
        session.expect(message, "answered")
        play.verify()
    require(sessions[0].snapshot()["messages"][-1]["text"] == reply.answer, "the cut reply was kept")
    scene.ran_once("ran", "approved")
