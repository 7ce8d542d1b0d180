"""Runs Sprag as an agent in Harbor. README.md says how."""

import json
import shlex
from pathlib import Path

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory
from pydantic import Field

TRAJECTORY = "trajectory.json"
# The providers that Harbor has another name for.
PROVIDERS = {"gemini": "google", "bedrock": "amazon-bedrock", "vertex_ai": "google-vertex"}


class SpragOptions(InstalledAgentOptions):
    binary: Path = Field(description="A Linux build of Sprag for the containers' processor.")
    flags: str = Field(default="", description="More flags for `sprag run`, such as --max-cost=2.")


class Sprag(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True, base_url=True, native_web_tools=True, reasoning_effort=True)
    MODEL_CONNECTION = ModelConnectionSpec()
    options_model = SpragOptions
    options: SpragOptions

    program = "/installed-agent/sprag"

    @staticmethod
    def name() -> str:
        return "sprag"

    def get_version_command(self) -> str:
        return f"{self.program} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.strip().removeprefix("sprag ")

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "git", "ca_certificates"))
        await environment.upload_file(self.options.binary.expanduser(), self.program)
        # An image whose C library is too old fails here, and so does not count as a wrong answer.
        await self.exec_as_root(environment, f"chmod 755 {self.program} && {self.program} --version")

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        env = {**self.model_connection.env, "SPRAG_CONFIG_CONTENT": json.dumps(self.settings())}
        logs = shlex.quote(str(self.environment_logs_dir))
        # A task may ask for a server to be left running, which its tests then call.
        flags = ["--auto", "--trust", "--keep-jobs", *shlex.split(self.options.flags)]
        if self.options.reasoning_effort:
            flags.append(f"--variant={self.options.reasoning_effort}")
        run = f"{self.program} run {shlex.join(flags)} -- {shlex.quote(instruction)}"
        export = f"{self.program} session export --format atif >{logs}/{TRAJECTORY}"
        try:
            await self.exec_as_agent(environment, f"{run} </dev/null 2>&1 | tee {logs}/sprag.txt", env=env)
        except BaseException:
            # At its time limit Harbor only stops waiting. The turn must not go on while the tests run.
            await environment.exec(f"{self.program} session cancel", env=env)
            raise
        finally:
            await environment.exec(export, env=env)

    def settings(self) -> dict[str, object]:
        provider, _, model = (self.model_name or "").partition("/")
        if not model:
            raise ValueError("name the model as PROVIDER/MODEL, such as --model openai/gpt-5")
        provider = PROVIDERS.get(provider, provider)
        # The container confines the commands, and tasks install packages and change system files.
        settings: dict[str, object] = {"model": f"{provider}/{model}", "sandbox": False}
        if base_url := self.model_connection.user_supplied_base_url:
            settings["provider"] = {provider: {"options": {"baseURL": base_url}}}
        if self.options.disable_web_search:
            settings["permission"] = {"webfetch": "deny", "websearch": "deny"}
        return settings

    def populate_context_post_run(self, context: AgentContext) -> None:
        path = self.logs_dir / TRAJECTORY
        # A run that failed before it had a session leaves an empty file.
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        if text and (totals := Trajectory.model_validate_json(text).final_metrics):
            context.n_input_tokens = totals.total_prompt_tokens
            context.n_cache_tokens = totals.total_cached_tokens
            context.n_output_tokens = totals.total_completion_tokens
            context.cost_usd = totals.total_cost_usd
