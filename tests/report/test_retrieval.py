"""Embedding and rerank calls are a retrieval run's work, not its housekeeping."""

from tests.report.story import Story


def test_show_lists_each_retrieval_call_and_a_failed_one_s_reply(orca, tmp_path):
    story = Story(tmp_path)
    for path, status in (("/v1/embeddings", 200), ("/v1/rerank", 429), ("/v1/models", 404)):
        asked = story.add("net.request", body='{"input": "ferries"}', method="POST", path=path)
        story.add("net.response", [asked], status=status)
    story.end()
    rows = [line for line in orca("show").out.splitlines() if " NET " in line]
    assert len(rows) == 3 and "ferries" in rows[0] and "/v1/rerank" in rows[1] and "status 429" in rows[2]
