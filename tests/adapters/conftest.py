import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from orca.base.options import Options
from orca.home.setup import Setup, collect_setup
from orca.run.launch import prepare_launch, settings_folder
from orca.run.record import plan_recording
from orca.trace.store import Store


@pytest.fixture
def launcher(project, monkeypatch):
    """Applies an adapter as a run would, in the project's environment, and starts nothing."""
    sandbox = SimpleNamespace(env={}, home="/fresh")

    def launch(agent, *arguments, replaying=None, trusted=True):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", project.env)
            plan = plan_recording(Store(project.dir), agent, arguments, Options())
            if replaying is not None:
                recorded = {"adapter_facts": dict(replaying)}
                parent = SimpleNamespace(
                    start_map=lambda name: recorded.get(name, {}),
                    granted={} if trusted else None,
                    project=None,
                )
                plan = replace(plan, parent=parent, routes=None)
            setup = Setup()
            if trusted:
                folder = settings_folder(plan.adapter)
                setup = collect_setup(plan.adapter, folder, plan.workdir, extras=True, sandboxed=True)
            return prepare_launch(plan, sandbox, 9, setup)

    return launch
