"""Get a machine ready: the demo, the check of the machine, and images for the sandbox."""

import os
from collections.abc import Sequence
from typing import Literal, TypedDict

from orca.api.base import Base
from orca.api.running import Running
from orca.base.errors import OrcaError
from orca.base.log import Log
from orca.run.results import Replayed


class TestCounts(TypedDict):
    """The demo project's tests."""

    passed: int
    failed: int


class Quickstart(TypedDict):
    """`ok` means that the replay was reproduced and mended the project."""

    ok: bool
    dir: str
    runId: str
    model: Literal["scripted"]
    before: TestCounts
    after: TestCounts
    replay: Replayed


class Diagnosis(TypedDict):
    """Each check has a `name`, a `status` of ok, warn or fail, a `detail`, and perhaps a `fix`."""

    ok: bool
    checks: list[dict[str, str]]


class BuiltImage(TypedDict):
    """An image that `--image` takes."""

    image: str
    id: str
    base: str
    arch: str


class Starting(Base):
    """`quickstart`, `doctor` and `image build`."""

    def quickstart(self, dir: str | os.PathLike[str] = "orca-quickstart") -> Quickstart:
        """Make a project with a bug and a recording of its fix, then replay that in place."""
        from orca.api.quickstart.demo import count_tests, demo_options, record_demo, write_project

        def say(message: str) -> None:
            self._log(Log("info", "quickstart.step", message))

        def tests() -> TestCounts:
            passed, failed = count_tests(folder)
            say(f"   tests: {passed} pass, {failed} fail")
            return TestCounts(passed=passed, failed=failed)

        def important(log: Log) -> None:
            if log.event != "sandbox.none":  # `demo_options` has said so, once
                self._log(log)

        folder = (self.cwd / dir).resolve()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise OrcaError(f"{folder} is not empty", "remove it, or choose another folder with --dir")
        options = demo_options(self._log)
        say(f"1. A small project with a real bug, in {folder}")
        write_project(folder)
        before = tests()
        say("2. Recording an agent as it fixes the bug. The agent is real; its model is scripted")
        run_id = record_demo(folder, options, important)
        say("3. Putting the bug back, and replaying in place with the model gone")
        write_project(folder)
        replay = Running(folder, on_log=important, on_output=self._output).replay(
            run_id, options, in_place=True
        )
        after = tests()
        ok = replay["reproduced"] and after["passed"] > 0 and not after["failed"]
        return Quickstart(
            ok=ok, dir=str(folder), runId=run_id, model="scripted", before=before, after=after, replay=replay
        )

    def doctor(self) -> Diagnosis:
        """Check that this machine and this folder can record."""
        from orca.api.doctor import run_checks

        checks = run_checks(self._store)
        return Diagnosis(ok=all(check["status"] != "fail" for check in checks), checks=checks)

    def build_image(
        self,
        agent: str | None = None,
        *,
        base: str | None = None,
        tag: str | None = None,
        ca_certs: Sequence[str | os.PathLike[str]] = (),
        network: str | None = None,
        packages: Sequence[str] = (),
    ) -> BuiltImage:
        """Put an agent (`NAME` or `NAME@VERSION`), system packages and the shims on a base image."""
        from orca.runtime.images import build_image
        from orca.runtime.recipes import make_recipe

        certificates = [self.cwd / file for file in ca_certs]
        recipe = make_recipe(
            agent, base=base, tag=tag, ca_certs=certificates, network=network, packages=packages
        )
        self._log(Log("info", "image.build", f"building {recipe.tag} on {recipe.base}"))
        image = build_image(recipe, lambda line: self._log(Log("debug", "image.output", line)))
        return BuiltImage(image=recipe.tag, id=image["Id"], base=recipe.base, arch=image["Architecture"])
