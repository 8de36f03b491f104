"""--retrieval-store."""

import hashlib

import pytest

from orca.trace.events import NetResponse
from tests.support.origin import ScriptedOrigin, say

EMBED = """
import json, os, sys, urllib.request
body = json.dumps({"model": "text-embedding-3-small", "input": "some text"}).encode()
headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/embeddings", body, headers)
sys.stdout.buffer.write(urllib.request.urlopen(request).read())
"""


@pytest.mark.docker
def test_digest_keeps_a_hash_and_says_that_it_cannot_replay(project):
    with ScriptedOrigin([say("unused")]) as origin:
        project.use(origin)
        done = project.orca("record", "--retrieval-store", "digest", "--", "python3", "-c", EMBED)
    (response,) = project.trace().of(NetResponse)
    assert '"embedding"' in done.out and "a replay will refuse those calls" in done.err
    assert (response.payload, response.attrs["stored"]) == (None, "digest")
    assert response.attrs["response_sha256"] == hashlib.sha256(done.out.encode()).hexdigest()
    assert not project.orca("replay", "--json", code=1).json["reproduced"]


def test_another_word_is_refused(project):
    assert "full or digest" in project.orca("record", "--retrieval-store", "none", "--", "true", code=2).err
