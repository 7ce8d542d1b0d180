"""OpenCode's Python SDK as a client of `sprag serve`. Run it from the repository's root."""

import os
import threading
import unittest
from pathlib import Path

import opencode_ai

from trials.script import DONE, Reply, write
from trials.server import Server
from trials.world import World

SPRAG = Path(os.environ.get("SPRAG_BIN", "target/debug/sprag")).resolve()
MODEL = {"provider_id": "trial", "model_id": "other"}


class Sdk(unittest.TestCase):
    def setUp(self):
        self.world = self.enterContext(World(SPRAG))
        self.world.settings["provider"]["trial"]["models"]["other"] = {}
        url = f"http://127.0.0.1:{Server(self.world).client.port}"
        http = opencode_ai.DefaultHttpxClient(trust_env=False)
        self.sdk = self.enterContext(opencode_ai.Opencode(base_url=url, max_retries=0, timeout=60, http_client=http))
        self.session = self.sdk.session.create().id

    def chat(self, *script, **fields):
        parts = [{"type": "text", "text": self.world.model.stage(*script).prompt}]
        self.sdk.session.chat(self.session, parts=parts, **MODEL, **fields)
        return self.sdk.session.messages(self.session)[-1]

    def test_a_turn_runs_on_the_chosen_model_and_is_undone_and_redone(self):
        last = self.chat(write(self.world.repo / "a.txt", "new\n"), DONE)
        self.assertEqual([part.text for part in last.parts if part.type == "text"], ["Done."])
        self.assertEqual((last.info.api_model_id, last.info.error), ("other", None))
        self.assertEqual([(file.path, file.added) for file in self.sdk.file.status()], [("a.txt", 1)])

        prompt = self.sdk.session.messages(self.session)[0].info.id
        self.assertEqual(self.sdk.session.revert(self.session, message_id=prompt).revert.message_id, prompt)
        self.assertIsNone(self.world.text("a.txt"))
        self.sdk.session.unrevert(self.session)
        self.assertEqual(self.world.text("a.txt"), "new\n")

    def test_plan_mode_changes_nothing(self):
        self.assertEqual(self.chat(write(self.world.repo / "a.txt", "new\n"), DONE, mode="plan").info.mode, "plan")
        self.assertIsNone(self.world.text("a.txt"))

    def test_a_reply_is_streamed_and_aborted(self):
        stall = threading.Event()
        self.addCleanup(stall.set)
        turn = threading.Thread(target=self.chat, args=[Reply(tokens=["Half"], stall=stall)])
        with self.sdk.event.list() as events:
            turn.start()
            next(event for event in events if event.type == "message.part.delta")
            self.assertTrue(self.sdk.session.abort(self.session))
            error = next(event for event in events if event.type == "session.error").properties.error
        turn.join()
        self.assertEqual(error.name, "MessageAbortedError")

    def test_a_session_is_initialised_listed_and_deleted(self):
        self.world.model.stage_for("Write an AGENTS.md", write(self.world.repo / "AGENTS.md", "Be brief.\n"), DONE)
        self.assertTrue(self.sdk.session.init(self.session, message_id="msg_init", **MODEL))
        self.assertEqual(self.world.text("AGENTS.md"), "Be brief.\n")
        self.assertEqual([session.id for session in self.sdk.session.list()], [self.session])
        self.assertTrue(self.sdk.session.delete(self.session))
        with self.assertRaises(opencode_ai.NotFoundError):
            self.sdk.session.messages(self.session)

    def test_the_folder_and_the_settings_are_described(self):
        self.assertEqual(self.sdk.config.get().model, "trial/scripted")
        self.assertEqual(self.sdk.app.providers().default, {"trial": "scripted"})
        self.assertEqual(self.sdk.find.files(query="readme"), ["README.md"])
        [line] = self.sdk.find.text(pattern="pro.ect")
        self.assertEqual((line.path.text, line.submatches[0].match.text), ("README.md", "project"))
        self.assertEqual(self.sdk.find.symbols(query="main"), [])

    def test_a_tui_and_the_log_are_written_to(self):
        with self.sdk.event.list() as events:
            self.assertEqual(next(events).type, "server.connected")
            self.assertTrue(self.sdk.tui.append_prompt(text="typed") and self.sdk.tui.open_help())
            self.assertEqual([next(events).type, next(events).type], ["tui.prompt.append", "tui.command.execute"])
        self.assertTrue(self.sdk.app.log(service="bot", level="error", message="it broke"))
