"""Give one of the user's own runs their setup, and afterwards take back what the agent learned."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from orca.adapters import Launch
from orca.adapters.sessions import ANY
from orca.base.log import Log
from orca.base.notices import left_out_once
from orca.home.agent_home import AgentHome
from orca.home.bring_back import bring_back
from orca.home.conversations import MAX_OFFERED, Offered
from orca.home.patches import guard_patches, keep_patches
from orca.home.project_settings import guard_project, hold_back
from orca.home.saved import SavedSetups
from orca.home.setup import Setup, collect_setup
from orca.run.kept_program import KeptProgram
from orca.run.launch import settings_folder
from orca.run.plan import CallerStreams, Plan
from orca.run.recovery import as_log
from orca.runtime.spec import Spec
from orca.runtime.terminal import has_terminal
from orca.workspace import nofollow
from orca.workspace.recovery import Notice

_PROXY = "{orca-proxy}"
"""Stands for the proxy's URL in saved settings, since each run has another port."""


class OwnSetup:
    """In a stranger's run it does nothing, and `setup` stays empty."""

    def __init__(self, plan: Plan, io: CallerStreams) -> None:
        self.setup = Setup()
        self.offered = Offered()
        self.program = KeptProgram(plan)
        self.warnings: list[str] = []
        """The names of the warnings that it gave when the run ended."""
        self._plan, self._io = plan, io

    @contextmanager
    def around(self, spec: Spec, scratch: Path) -> Iterator[Spec]:
        """Yield `spec` with the user's setup added. The sandbox must be gone when the block ends."""
        plan = self._plan
        if not plan.permissions.user_settings:
            yield spec
            return
        with ExitStack() as tasks:
            with nofollow.explained("copy your agent's setup"):
                self.setup = self._load()
                home = AgentHome(scratch, plan.adapter, self.setup)
                mounts = [*spec.mounts, *self.program.mounts]
                spec = replace(spec, home=home.folder, copies=list(home.mounts()), mounts=mounts)
                spec = replace(spec, policies=home.policies())
                if plan.permissions.keeps_memory:
                    self._offer_conversations(home)
                    task = home.register(plan.store.project, plan.workdir, plan.run_id)
                    tasks.callback(task.finish, bring_back, self._notify)
                if plan.options.sandbox and (plan.mode == "record" or plan.in_place):
                    task = guard_project(spec.folder, scratch, plan.run_id)
                    tasks.callback(task.finish, hold_back, self._notify)
                    if patches := guard_patches(spec, home.folder):
                        tasks.callback(patches.finish, keep_patches, self._notify)
            yield spec

    def as_recorded(self, launch: Launch) -> None:
        """Give a replay the program and the settings files of its recording. Save those of a recording."""
        plan, setup = self._plan, self.setup
        for what, why in self.program.left_out.items():
            self._io.log(Log("warn", "kept.left_out", f"this run goes without {what} as recorded: {why}"))
        launch.argv[0] = self.program.command or launch.argv[0]
        if not (plan.permissions.user_settings and plan.options.sandbox and plan.adapter.prepare):
            return
        prepared = {place: data for place, data in launch.files.items() if place not in setup.instructions}
        if plan.repeated is None:
            setup.prepared = {
                place: data.decode("latin-1").replace(launch.proxy, _PROXY)
                for place, data in prepared.items()
            }
            with nofollow.explained("save your agent's settings"):
                SavedSetups(plan.store.project).save(plan.run_id, setup)
        elif setup.prepared is not None:
            launch.files = {place: data for place, data in launch.files.items() if place not in prepared}
            for place, text in setup.prepared.items():
                launch.files[place] = text.replace(_PROXY, launch.proxy).encode("latin-1")

    def tell_left_out(self, more: Mapping[str, str]) -> None:
        """List what the run goes without, unless the user has been told before."""
        for what, remedy in {**self.setup.left_out, **more}.items():
            if notice := left_out_once(what, remedy):
                self._io.log(Log("warn", "setup.left_out", notice))

    def _load(self) -> Setup:
        """What the parent had. One that has no saved setup ran without hooks, plugins and memory."""
        plan = self._plan
        saved = SavedSetups(plan.permissions.project or plan.store.project)
        setup = saved.load(plan.repeated.trace.run_id) if plan.repeated else None
        if setup and not plan.options.sandbox:
            setup = replace(setup, programs={})
        setup = setup or collect_setup(
            plan.adapter,
            settings_folder(plan.adapter),
            plan.workdir,
            extras=plan.repeated is None,
            sandboxed=plan.options.sandbox,
            granted=plan.permissions.mounts,
        )
        if plan.adapter.settings or plan.adapter.extras or setup.prepared is not None:
            saved.save(plan.run_id, setup)
        return setup

    def _offer_conversations(self, home: AgentHome) -> None:
        """On a terminal the user may type /resume at any time, so the agent gets all of the project's."""
        plan = self._plan
        if plan.adapter.sessions is None:
            return
        wanted = plan.adapter.sessions.resumed(plan.argv[1:])
        others = wanted == ANY or (self._io.interactive and has_terminal())
        self.offered = home.offer(settings_folder(plan.adapter), plan.workdir, wanted, others=others)
        if not self.offered.complete:
            what = f"the conversations of {plan.workdir} past the newest {MAX_OFFERED >> 20} MiB"
            self.setup.left_out[what] = f"`-- {plan.adapter.sessions.resume} ID` brings one"

    def _notify(self, notice: Notice) -> None:
        self._io.log(log := as_log(notice))
        if notice.warning:
            self.warnings.append(log.event)
