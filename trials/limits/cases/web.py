"""The `webfetch` tool."""

from trials.limits.attempt import Attempt
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.website import Page, website


def fetch(
    it: Attempt, page: str, mime: str = "text/html", status: int = 200, redirects: int = 0, url_bytes: int = 0
) -> str:
    """What the model is told of a web page."""
    with website(lambda _: Page(page, mime, status)) as address:
        return it.configured(permission="allow").call("webfetch", url=f"{address}/{redirects}?".ljust(url_bytes, "x"))


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("`webfetch`: a URL", 8192, 15 * MIB, WHOLE, "8192",
         lambda it, n: fetch(it, "END", url_bytes=n)),
    Case("`webfetch`: redirects", 10, 1_000_000, WHOLE, "redirect",
         lambda it, n: fetch(it, "END", redirects=n)),
    Case("`webfetch`: a body", 5 * MIB, 256 * MIB, "xxx", "5 MiB",
         lambda it, n: fetch(it, text(n), "text/plain")),
    Case("`webfetch`: a result", 50 * KIB, 5 * MIB, WHOLE, CUT,
         lambda it, n: fetch(it, text(n), "text/plain"), margin=KIB),
    Case("`webfetch`: an error page", 2000, 5 * MIB, "404.*END", r"\A(?!.*END).*404.*xxx",
         lambda it, n: fetch(it, text(n), "text/plain", status=404)),
    Case("`webfetch`: tags", 100_000, 1_000_000, WHOLE, CUT,
         lambda it, n: fetch(it, "<wbr>" * n + "<p>END"), margin=10),
    Case("`webfetch`: nested elements", 128, 5000, "# END", r"\A(?!.*# END).*END",
         lambda it, n: fetch(it, "<div>" * n + "<h1>END"), margin=5),
]
# fmt: on
