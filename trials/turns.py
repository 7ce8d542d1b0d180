"""Sessions and turns by OpenCode's routes, which Sprag and OpenCode both serve."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from trials.checks import require
from trials.play import Play
from trials.script import DONE, Reply
from trials.server import Server


def new_session(server: Server) -> str:
    # Given a title, neither program asks the model for one.
    return str(server.client.post("/session", {"title": "A trial"})["id"])


def perform(server: Server, session: str, play: Play) -> None:
    """Sends the play's prompt, waits for the turn, and checks its answer."""
    message = server.client.post(f"/session/{session}/message", {"parts": [{"type": "text", "text": play.prompt}]})
    answer = "".join(part["text"] for part in message["parts"] if part["type"] == "text")
    ending = message["info"].get("error") or answer
    require(answer.strip() == play.answer.strip(), f"the turn ended with {ending!r:.300}")


def perform_together(server: Server, turns: Sequence[tuple[str, Play]]) -> None:
    pool = ThreadPoolExecutor(len(turns))
    try:
        for turn in [pool.submit(perform, server, session, play) for session, play in turns]:
            turn.result()
    finally:
        # After a failure, the other requests end with the server.
        pool.shutdown(wait=False)


def work(server: Server, *steps: Reply, last: Reply = DONE) -> Play:
    """One verified turn, in a new session."""
    play = server.world.model.stage(*steps, last)
    perform(server, new_session(server), play)
    play.verify()
    return play
