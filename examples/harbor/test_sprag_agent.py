"""Runs the adapter with Harbor's own classes, on this machine instead of in a container. Set SPRAG_BIN."""

import asyncio
import os
import shutil
import tempfile
import unittest
from pathlib import Path, PurePosixPath
from unittest import mock

from examples.harbor.sprag_agent import Sprag
from harbor.environments.base import ExecResult
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory
from trials.model import Model
from trials.script import DONE, shell

KEY = "sk-only-for-the-scripted-model"
# Harbor loads LiteLLM, which would download a price list.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"


class Folder:
    """Stands in for a container."""

    default_user = None

    def __init__(self, root):
        self.root = root
        for name in ("home", "work", "logs"):
            (root / name).mkdir()

    async def upload_file(self, source, target):
        shutil.copy(source, target)

    async def exec(self, command, env=None, **_):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.root / "home"), **(env or {})}
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        process = await asyncio.create_subprocess_exec("bash", "-c", command, cwd=self.root / "work", env=env, **pipes)
        stdout, stderr = await process.communicate()
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)


class Adapter(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.model, self.folder = Model("127.0.0.1"), Folder(self.root)
        self.addCleanup(self.model.close)
        self.agent = Sprag(
            self.root / "logs",
            model_name="deepseek/scripted",
            extra_env={"DEEPSEEK_API_KEY": KEY},
            base_url=self.model.url,
            environment_logs_dir=PurePosixPath(self.root / "logs"),
            binary=os.environ["SPRAG_BIN"],
        )
        self.agent.program = str(self.root / "sprag")
        # This would install packages.
        with mock.patch.object(Sprag, "ensure_system_dependencies"):
            await self.agent.install(self.folder)

    def trajectory(self):
        return Trajectory.model_validate_json((self.root / "logs/trajectory.json").read_text())

    async def test_a_task_is_done_and_counted(self):
        play, context = self.model.stage(shell("echo x > ../outside"), DONE), AgentContext()
        instruction = f"--it's $(text): {play.prompt}"
        await self.agent.run(instruction, self.folder, context)
        self.agent.populate_context_post_run(context)
        steps = self.trajectory().steps
        self.assertEqual([step.message for step in steps[1:]], [instruction, "", "Done."])
        self.assertEqual((self.root / "outside").read_text(), "x\n")
        self.assertEqual(context.n_input_tokens, sum(step.metrics.prompt_tokens for step in steps[2:]))

    async def test_the_time_limit_ends_the_turn_and_keeps_its_trajectory(self):
        play = self.model.stage(shell("touch started; sleep 600"), DONE)
        running = asyncio.create_task(self.agent.run(play.prompt, self.folder, AgentContext()))
        while not (running.done() or (self.root / "work/started").exists()):
            await asyncio.sleep(0.02)
        running.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await running
        self.assertEqual(self.trajectory().steps[1].extra["ending"], {"kind": "cancelled"})
