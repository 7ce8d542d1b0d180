"""Loaded by Schemathesis, in its own environment: keeps its requests inside the world, and gets them past 404."""

import os
import re
import zlib
from pathlib import Path
from typing import Any

import schemathesis  # type: ignore[import-not-found]

from trials.client import Client
from trials.native import Session

_CLIENT = Client(int(os.environ["TRIAL_PORT"]))
_REPO = Path(os.environ["TRIAL_REPO"])
_PROJECT = _CLIENT.post("/projects/open", {"path": str(_REPO)})["id"]
_ARTIFACT = os.environ["TRIAL_ARTIFACT"]
# Refusals of what is well formed but names nothing that exists, or is no JSON Schema. No document can rule those out.
_FAIR_REFUSAL = re.compile(
    "the cursor is not|cannot work in|there is no agent|is not a model|the schema cannot be used|the log ends at"
    '|"code":"setup"|is no commit|to start after|starts either|is used twice|plain name|cannot attach|has no variant'
    "|that session is the task"
)


def _session(prompt: str) -> tuple[Session, str]:
    session = Session.open(_CLIENT, _REPO)
    return session, _CLIENT.post(f"{session.path}/messages", {"text": os.environ[prompt]})["id"]


def _real_task() -> str:
    """It waits for a person."""
    added = _CLIENT.post(f"/projects/{_PROJECT}/tasks", {"tasks": [{"prompt": os.environ["TRIAL_ASKING"]}]})
    return str(added["tasks"][0]["id"])


def _real_id(route: str) -> str:
    """Of something new, in a state in which the route has work to do."""
    if route.startswith("/artifacts"):
        return _ARTIFACT
    if route.startswith("/projects"):
        return str(_PROJECT)
    if route.startswith("/permissions"):
        return str(_session("TRIAL_ASKING")[0].request()["id"])
    is_resumed = route.endswith("resume")
    session, message = _session("TRIAL_FAILING" if is_resumed else "TRIAL_ANSWERING")
    session.expect(message, "failed" if is_resumed else "answered")
    if route.endswith("redo"):
        session.post("undo")
    return session.id


def _mostly(generated: object) -> bool:
    """True for three values in four, and always the same for one value, so that a failure can be repeated."""
    return zlib.crc32(ascii(generated).encode()) % 4 > 0


def before_call(context: object, case: Any, kwargs: object) -> None:
    named = (case.path_parameters or {}).get("id")
    # Ids that it has had from the server stay: it may be checking that a deleted one is gone.
    if isinstance(named, str) and not named.startswith("ses_") and _mostly([named, case.body]):
        case.path_parameters["id"] = _real_id(case.path)
    task = (case.path_parameters or {}).get("task")
    if isinstance(task, str) and not task.startswith("task-") and _mostly([task, case.body]):
        case.path_parameters["task"] = _real_task()
    if not isinstance(body := case.body, dict):
        return
    if isinstance(path := body.get("path"), str) and path != str(_REPO):
        body["path"] = str(_REPO) if _mostly(path) else f"{_REPO}/{path.replace('..', '')}"
    if isinstance(project := body.get("project_id"), str) and project.isascii() and project.isalnum():
        body["project_id"] = _PROJECT if len(project) < 100 and _mostly(project) else project
    tasks = body.get("tasks")
    # Thousands of tasks would all be run. A list that is too long stays so.
    if isinstance(tasks, list) and len(tasks) <= 5000:
        del tasks[3:]
    for terms in [body, *(tasks if isinstance(tasks, list) else [])]:
        contract = terms.get("contract") if isinstance(terms, dict) else None
        # This one would be run, unasked.
        if isinstance(contract, dict) and isinstance(verify := contract.get("verify"), str):
            contract["verify"] = "true" if verify.strip() else verify


def filter_failure(context: object, failure: object, case: Any, response: Any) -> bool:
    # A blank body stands for `{}`, so that `curl -X POST` needs none.
    if type(failure).__name__ == "AcceptedNegativeData" and isinstance(case.body, bytes) and not case.body.strip():
        return False
    return not (type(failure).__name__ == "RejectedPositiveData" and _FAIR_REFUSAL.search(response.text))


schemathesis.hook(before_call)
schemathesis.hook(filter_failure)
