"""Each of the server's limits that is tried from outside, in groups. The values are those of the manual."""

from trials.limits.attempt import Attempt
from trials.limits.case import Case
from trials.limits.cases import (
    commands,
    compaction,
    files,
    language,
    mcp,
    opencode,
    replies,
    requests,
    schemas,
    tools,
    undo,
    web,
)

_GROUPS = [requests, schemas, replies, tools, commands, undo, files, opencode, web, mcp, language, compaction]

CASES: dict[str, list[Case[Attempt]]] = {group.__name__.rpartition(".")[2]: group.CASES for group in _GROUPS}
