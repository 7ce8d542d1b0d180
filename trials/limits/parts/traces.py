"""The limits on spans, and the waits for a collector. The values are those of docs/observing.md."""

from trials.checks import wait_for
from trials.limits.case import Case
from trials.limits.endpoint import Endpoint
from trials.limits.part import Part
from trials.limits.wait import Look, Wait
from trials.native import Session
from trials.script import DONE, Call, Reply
from trials.server import Server
from trials.world import World

_CALLS_IN_A_REPLY = 1000
# A turn with one reply of calls also has these: the turn, that step and the last.
_OTHER_SPANS = 3


class Collector:
    def __init__(self, world: World) -> None:
        self._world, self._endpoint = world, Endpoint(world)
        world.variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = self._endpoint.url

    def gather(self, spans: int) -> str:
        """What arrives of so many spans, which are made while the collector holds up a request."""
        self._world.variables["OTEL_EXPORTER_OTLP_TIMEOUT"] = "600000"
        server = self._start()
        wait_for("the first spans", lambda: self._endpoint.requests)
        for left in range(spans, 0, -_CALLS_IN_A_REPLY):
            calls = [Call("none", {"n": n}) for n in range(max(1, min(left, _CALLS_IN_A_REPLY) - _OTHER_SPANS))]
            self._turn(server, Reply(calls=calls), DONE)
        self._endpoint.answer(200, "")
        server.stop()
        counts = [request.count(b"gen_ai.operation.name") for request in self._endpoint.requests[1:]]
        return f"{sum(counts)} of {spans} arrived, at most {max(counts)} at once, in {len(counts)} requests"

    def delay(self) -> Look:
        self._start()
        return lambda: "sent" if self._endpoint.requests else None

    def request(self) -> Look:
        self._endpoint.answering.set()
        self._start()
        wait_for("the first spans", lambda: self._endpoint.requests)
        return lambda: "hung up" if self._endpoint.hang_ups else None

    def exit(self) -> Look:
        server = self._start()
        server.process.terminate()
        return self._world.last_words(server.process)

    def _start(self) -> Server:
        server = Server(self._world)
        self._turn(server, DONE)
        return server

    def _turn(self, server: Server, *script: Reply) -> None:
        Session.open(server.client, self._world.repo).perform(self._world.model.stage(*script))


CASES: list[Case[Collector]] = [
    Case("Spans in a request", 512, 4000, "most 512 at once, in 1 ", "most 512 at once, in [28] ", Collector.gather),
    Case("Spans that wait", 4096, 20_000, "4096 of 4096", "4096 of", Collector.gather),
]

WAITS: list[Wait[Collector]] = [
    Wait("Spans, for others to join them", 1, "sent", Collector.delay),
    Wait("A request to the collector", 10, "hung up", Collector.request),
    Wait("An exit, for the collector", 2, "spans were dropped", Collector.exit),
]

PART = Part(Collector, CASES, WAITS)
