"""The workspace is full, read-only or gone."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from trials.checks import require, wait_for
from trials.faults.data import read_only
from trials.faults.mounts import Disk, small_disk
from trials.faults.scene import Scene, after, note, require_error
from trials.native import Session
from trials.project import Project
from trials.script import shell, use, write
from trials.world import World


def _contents(folder: Path) -> dict[str, str]:
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != "ballast"}


def _cannot_write(scene: Scene, folder: Path, fault: AbstractContextManager[None], words: str) -> None:
    """Edits and an undo fail and say why, leave no file changed or half made, and work afterwards."""
    session = scene.session = Session.open(scene.server.client, folder)
    (folder / "kept").write_text("first\n")
    session.perform(scene.stage(use("edit", filePath=str(folder / "kept"), oldString="first", newString="second")))
    # Its deletion works on a full disk, and must be taken back when the rest does not fit.
    large = "new" * 5000
    patch = f"*** Begin Patch\n*** Delete File: kept\n*** Add File: added\n+{large}\n*** End Patch"
    edits = [
        use("edit", words, filePath=str(folder / "kept"), oldString="second", newString="third"),
        use("write", words, filePath=str(folder / "written"), content="new"),
        use("apply_patch", words, patchText=patch),
    ]
    with fault:
        require_error(scene.server.client.request("POST", f"{session.path}/undo"), 409, words)
        session.perform(scene.stage(*edits))
        require(_contents(folder) == {"kept": "second\n"}, f"failed writes left {_contents(folder)}")
        scene.others_work()
    session.perform(scene.stage(use("apply_patch", patchText=patch)))
    require(_contents(folder) == {"added": f"{large}\n"}, f"a patch left {list(_contents(folder))}")
    for _ in range(3):
        session.post("undo")
    require(_contents(folder) == {"kept": "first\n"}, f"undoing everything left {_contents(folder)}")


@contextmanager
def _filled(disk: Disk) -> Iterator[None]:
    disk.fill()
    yield
    disk.free()


def full(world: World) -> None:
    """The workspace's disk is full"""
    folder = world.root / "small"
    with small_disk(folder) as disk:
        _cannot_write(Scene(world), folder, _filled(disk), "No space left")


def unwritable(world: World) -> None:
    """The workspace is read-only"""
    folder = world.root / "frozen"
    folder.mkdir()
    _cannot_write(Scene(world), folder, read_only(folder, files=False), "ermission")


def deleted(world: World) -> None:
    """The workspace is deleted in mid-turn, and later restored from a copy"""
    Project(world, 250)
    scene, copy = Scene(world), world.root / "copy"

    def delete() -> None:
        shutil.copytree(world.repo, copy)
        shutil.rmtree(world.repo)

    play = scene.stage(note("before"), after(delete, note("never")), write(world.repo / "written", "new"))
    scene.session.expect(scene.session.send(play), "answered")
    for result in scene.results()[1:]:
        require(
            result["status"] == "failed" and "does not exist" in result["text"], f"the model was told {result!r:.400}"
        )
    require(not world.repo.exists(), "a call made the folder anew")

    refusal = scene.server.client.request("POST", f"{scene.session.path}/messages", {"text": "Hello"})
    require_error(refusal, 400, "is gone; put it back")
    scene.others_work()
    copy.rename(world.repo)
    scene.session.perform(scene.stage(note("after")))
    scene.ran_once("before", "after")
    scene.session.post("undo")
    scene.ran_once("before")


def deleted_under_a_command(world: World) -> None:
    """It is deleted while a command runs"""
    scene, go = Scene(world), world.root / "go"
    play = scene.stage(shell(f"echo > begun; until [ -e {go} ]; do sleep 0.02; done; echo survived", shows="survived"))
    message = scene.session.send(play)
    wait_for("the command to begin", (world.repo / "begun").exists)
    shutil.rmtree(world.repo)
    go.touch()
    scene.session.expect(message, "answered")
    play.verify()
    scene.others_work()
    world.repo.mkdir()
    scene.session.perform(scene.stage(note("after")))
    scene.ran_once("after")
