"""Count what Sprag and its peers send to the model for the same work, and how much of that a cache could reuse."""

import argparse

from trials.agents import Agent, add_peers, chosen_peers
from trials.checks import require
from trials.options import add_only
from trials.report import number, print_table, progress
from trials.tokens import work
from trials.tokens.replay import replay

PARTS = {it.__name__: it for it in (work.pytest, work.cargo, work.search, work.session)}
_HEAD = ["", "Sent, KiB", "Reusable, %", "Uncached, KiB", "After the first request", "Compactions", "Facts lost"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_peers(parser)
    add_only(parser, PARTS)


def run(options: argparse.Namespace) -> None:
    sprag, rows, lost = Agent("Sprag", options.bin), [], []
    for part in options.only:
        for agent in [sprag, *chosen_peers(options)]:
            progress(f"{part}: {agent.binary}")
            played = replay(agent, PARTS[part], options.scale)
            sent, uncached = sum(len(prompt.text) for prompt in played.prompts), played.uncached_bytes
            figures = [sent / 1024, 100 - 100 * sum(uncached) / sent, sum(uncached) / 1024, sum(uncached[1:]) / 1024]
            facts = f"{len(played.lost_facts):,} of {played.facts:,}"
            rows.append([f"`{part}`, {agent.name}", *map(number, figures), str(played.summaries), facts])
            if agent is sprag:
                lost += played.lost_facts
    print_table(_HEAD, rows, options.scale)
    require(not lost, f"Sprag kept {len(lost)} facts from the model, such as {lost[:3]}")
