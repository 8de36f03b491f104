"""The real Claude Code and Codex, forked onto other APIs. The origin rejects what real providers reject."""

from dataclasses import replace

import pytest

from orca.report.usage import usage
from orca.trace.events import RouteDecision
from tests.compare.conftest import Failure
from tests.compare.models import CHECK, checkpoint_after, final_files
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project
from tests.support.runs import CALC, claude_fix, record_claude

pytestmark = [pytest.mark.docker, pytest.mark.agents]

NOTE = call("Bash", {"command": "echo once >> log.txt"}, "A note first.", thinking="Leave a note.")


@pytest.fixture(scope="module")
def claude(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("claude"))
    project.write(CALC)
    project.commit()
    run = record_claude(project, [NOTE, *claude_fix(project)[:1], say("I cannot see it.")]).json["runId"]
    assert usage(project.trace(run), {})["cost"], "its default model has a price"
    return Failure(project, run, checkpoint_after(project.trace(run), 1))


@pytest.mark.parametrize(
    ("model", "path", "translated"),
    [
        ("openai-chat/gpt-5-mini", "/v1/chat/completions", True),
        ("openai-responses/gpt-5-mini", "/v1/responses", True),
        ("claude-haiku-4-5", "/v1/messages", False),
        pytest.param(
            "gemini-3-pro", "/v1beta/models/gemini-3-pro:streamGenerateContent", True, marks=pytest.mark.slow
        ),
    ],
)
def test_claude_code_finishes_the_task_on_another_model(claude, model, path, translated):
    project = claude.project
    done, origin = claude.fork([NOTE, *claude_fix(project)], "--model", model, by_model=True)
    assert [(seen.path, seen.status) for seen in origin.requests] == [(path, 200)] * 4
    assert {seen.json.get("model", model) for seen in origin.requests} == {model.rpartition("/")[2]}
    fork = done.json["forkRunId"]
    files = final_files(project, fork)
    assert (files["log.txt"], "a + b" in files["calc.py"]) == ("once\n", True)
    assert "differ from the checkpoint" not in done.err
    dropped = " ".join(project.trace(fork).of(RouteDecision)[0].attrs["dropped"])
    assert ("reasoning" in dropped) == translated
    assert project.replayed(fork)["reused"] == 5


@pytest.mark.parametrize(
    "start", [pytest.param(True, marks=pytest.mark.slow), False], ids=["start", "middle"]
)
@pytest.mark.parametrize(
    ("model", "kept"),
    [
        ("private-thinker", '"reasoning_content":"Look before editing."'),
        ("signer", '"thought_signature":"'),
        pytest.param("deepseek-chat", '"max_tokens":8192', marks=pytest.mark.slow),
    ],
)
def test_claude_code_finishes_on_a_chat_model_with_needs_of_its_own(claude, model, kept, start):
    project = claude.project
    point = () if start else ("--from", claude.seq)
    flags = ("replay", claude.run, "--json", *point, "--model", f"openai-chat/{model}")
    done, origin = claude.against([NOTE, *claude_fix(project)], *flags, by_model=True)
    assert len(origin.rejections) == len(set(origin.rejections)) <= 2
    last = origin.requests[-1].body.decode()
    assert last.count(kept) > last.count(f"{kept}skip_")
    assert "a + b" in final_files(project, done.json["forkRunId"])["calc.py"]
    assert project.replayed(done.json["forkRunId"])["reused"] == 5


def test_codex_forks_without_its_web_search(project):
    project.write(CALC)
    project.commit()
    project.on_path(agents.codex_bin())
    note, mend = (call("exec_command", {"cmd": c}) for c in ("echo once >> log.txt", "sed -i s/-/+/ calc.py"))
    with ScriptedOrigin([note, say("I cannot see it.")]) as origin:
        project.use(origin)
        run = project.orca("record", "codex", "--json", "--", "exec", "-m", "gpt-5.5", "Fix add()").json[
            "runId"
        ]
    assert "web_search" in [tool["type"] for tool in origin.requests[0].json["tools"]]

    models = ("gpt-5-mini", "claude-opus-5-6", "openai-chat/deepseek-reasoner", "gemini-3-pro")
    flags = (
        "--from",
        checkpoint_after(project.trace(run), 1),
        "--models",
        ",".join(models),
        *CHECK,
        "--json",
    )
    script = [note, replace(mend, thinking="Mend it."), say("Fixed.")]
    done, origin = Failure(project, run, 0).against(script, "compare", run, *flags, by_model=True)
    assert [row["verdict"] for row in done.json] == ["pass"] * 4, done
    assert not origin.rejections
    assert len({seen.path for seen in origin.requests}) == 4
    assert not any("web_search" in str(tool.get("type")) for s in origin.requests for tool in s.json["tools"])
    assert "not offered web_search" in done.err
