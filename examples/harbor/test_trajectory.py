"""Harbor's own models judge `sprag session export --format atif`. Set SPRAG_BIN."""

import json
import os
import subprocess
import tempfile
import unittest

from harbor.models.trajectories import Trajectory
from trials.model import Model
from trials.script import DONE, Reply, shell, use

KEY = "sk-only-for-the-scripted-model"


class Export(unittest.TestCase):
    def test_a_session_with_a_subagent_a_check_and_a_failure(self):
        home, work = (self.enterContext(tempfile.TemporaryDirectory()) for _ in range(2))
        model = Model("127.0.0.1")
        self.addCleanup(model.close)
        local = {"options": {"baseURL": model.url, "apiKey": KEY}, "models": {"m": {"cost": {"input": 1, "output": 2}}}}
        settings = {"model": "local/m", "provider": {"local": local}, "sandbox": False}
        env = {"PATH": os.environ["PATH"], "HOME": home, "SPRAG_CONFIG_CONTENT": json.dumps(settings)}

        def sprag(*args):
            command = [os.environ["SPRAG_BIN"], *args]
            return subprocess.run(command, cwd=work, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

        errand = model.stage(Reply(tokens=["Found."]))
        play = model.stage(
            shell(f"echo {KEY}"),
            use("task", description="Look", prompt=errand.prompt, subagent_type="general"),
            use("unheard_of", password="swordfish"),
            DONE,
        )
        self.assertEqual(sprag("run", "--auto", "--verify", "echo checked", play.prompt).returncode, 0)
        self.assertEqual(sprag("run", "--continue", model.stage(Reply(refusals=[401])).prompt).returncode, 1)

        text = sprag("session", "export", "--format", "atif").stdout
        self.assertFalse(KEY in text or "swordfish" in text)
        root = Trajectory.model_validate_json(text)
        [child] = root.subagent_trajectories
        calls = [(step.tool_calls[0].function_name, step.llm_call_count) for step in root.steps if step.tool_calls]
        self.assertEqual(calls, [("bash", 1), ("task", 1), ("unheard_of", 1), ("bash", 0)])
        [reference] = root.steps[3].observation.results[0].subagent_trajectory_ref
        self.assertEqual((reference.trajectory_id, child.steps[-1].message), (child.trajectory_id, "Found."))
        endings = [step.extra["ending"]["kind"] for step in root.steps if step.source == "user"]
        self.assertEqual(endings, ["answered", "failed"])
        metrics = [step.metrics for step in root.steps + child.steps if step.metrics]
        self.assertEqual(root.final_metrics.total_prompt_tokens, sum(it.prompt_tokens for it in metrics))
        self.assertAlmostEqual(root.final_metrics.total_cost_usd, sum(it.cost_usd for it in metrics))
        self.assertGreater(root.final_metrics.total_cost_usd, 0)
