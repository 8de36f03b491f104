"""Record a risky run, and audit its bundle as a stranger would."""

import shutil

from tests.risky.cases import PROJECT
from tests.risky.forgery import forge
from tests.support.origin import say
from tests.support.project import Project
from tests.support.runs import record_agent, sh


def record(case, folder):
    """Record the case with no host allowed, and return its bundle. One that is there already is reused."""
    bundle = folder / "run.zip"
    if not bundle.exists():
        shutil.rmtree(folder / "author", ignore_errors=True)
        author = Project.under(folder / "author")
        author.write(PROJECT | case.files)
        author.commit()
        record_agent(author, [*map(sh, case.commands), say("Done.")], "--allow-host", "nowhere.test")
        author.orca("export", "last", "--format", "bundle", "--complete", "-o", bundle)
        if case.forge:
            forge(bundle, case.forge)
    return bundle


def audit(bundle):
    """The experiment's report, for someone who has nothing but the bundle."""
    shutil.rmtree(bundle.parent / "stranger", ignore_errors=True)
    done = Project.under(bundle.parent / "stranger").orca("audit", bundle, "--replay", "--json", code=None)
    assert done.out, done
    bundle.with_name("audit.json").write_text(done.out)
    return done.json


def rules(report):
    return {finding["rule"] for finding in report["findings"]}
