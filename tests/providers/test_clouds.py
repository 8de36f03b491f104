"""Which URL and which kind of credential each cloud gets from the user's settings. Nothing is sent."""

import gzip
import json

import pytest

from orca.adapters import claude_servers
from orca.adapters.servers import Sources
from orca.base.config import Config
from orca.base.errors import OrcaError
from orca.net.addresses import AddressError, Origin, check_target
from orca.net.http import HttpRequest
from orca.providers.clouds import KINDS
from orca.providers.prices import cost_of
from orca.providers.routes import Routes
from orca.wire.model import Usage

AWS = {"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_USE_MANTLE": "True", "AWS_REGION": "eu-west-1"}
GOOGLE = {"ANTHROPIC_VERTEX_PROJECT_ID": "mine", "CLOUD_ML_REGION": "us-east5", "VERTEX_REGION_X": "eu"}
AZURE = {"ANTHROPIC_FOUNDRY_RESOURCE": "team"}
GEMINI = {
    "GOOGLE_GENAI_USE_VERTEXAI": "true",
    "GOOGLE_CLOUD_PROJECT": "mine",
    "GOOGLE_CLOUD_LOCATION": "global",
}
CLAUDE = "publishers/anthropic/models/claude@1:rawPredict"
FOUNDRY = "https://team.services.ai.azure.com/anthropic/v1/messages"


def sent(env, target, family="anthropic", origin=None, headers=(), providers=()):
    routes = Routes({}, Config(providers=dict(providers)), env)
    provider = routes.for_call(family, origin, target.partition("?")[0], named=True)
    request = provider.prepare(HttpRequest("POST", origin, target, dict(headers), b""), agent_auth=True)
    return request, provider.credential


@pytest.mark.parametrize(
    ("env", "target", "url", "credential"),
    [
        (
            AWS,
            "/bedrock/model/a%2Fb:0/invoke",
            "https://bedrock-runtime.eu-west-1.amazonaws.com/model/a%2Fb:0/invoke",
            "AwsSignature",
        ),
        (
            AWS | {"AWS_BEARER_TOKEN_BEDROCK": "k"},
            "/mantle/v1/messages?beta=true",
            "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages?beta=true",
            "ApiKey",
        ),
        (
            AWS
            | {"CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "ANTHROPIC_BEDROCK_BASE_URL": "https://gate.test/aws/"},
            "/bedrock/model/a/invoke",
            "https://gate.test/aws/model/a/invoke",
            "NoneType",
        ),
        (
            GOOGLE,
            f"/vertex/v1/projects/orca-recorded/locations/us-east5/{CLAUDE}",
            f"https://us-east5-aiplatform.googleapis.com/v1/projects/mine/locations/us-east5/{CLAUDE}",
            "Renewing",
        ),
        (
            GOOGLE,
            f"/vertex/v1/projects/mine/locations/eu/{CLAUDE}",
            f"https://aiplatform.eu.rep.googleapis.com/v1/projects/mine/locations/eu/{CLAUDE}",
            "Renewing",
        ),
        (AZURE, "/foundry/v1/messages", FOUNDRY, "Renewing"),
        (AZURE | {"ANTHROPIC_FOUNDRY_API_KEY": "k"}, "/foundry/v1/messages", FOUNDRY, "ApiKey"),
        (
            {"AZURE_OPENAI_ENDPOINT": "https://team.openai.azure.com"},
            "/openai/v1/responses",
            "https://team.openai.azure.com/openai/v1/responses",
            "Renewing",
        ),
        (
            {"AZURE_OPENAI_ENDPOINT": "https://gate.test"},
            "/openai/v1/responses",
            "https://gate.test/openai/v1/responses",
            "NoneType",
        ),
    ],
)
def test_a_call_goes_where_the_clouds_own_client_would_send_it(env, target, url, credential):
    request, found = sent(env, target)
    assert (request.url, type(found).__name__) == (url, credential)


def test_gemini_goes_to_vertex_if_googles_switch_says_so():
    env = GEMINI | {"GEMINI_API_KEY": "personal"}
    request, _ = sent(
        env, "/v1beta/models/gemini-3:streamGenerateContent?alt=sse&key=orca-recorded", "gemini"
    )
    assert request.url == (
        "https://aiplatform.googleapis.com/v1beta1/projects/mine/locations/global"
        "/publishers/google/models/gemini-3:streamGenerateContent?alt=sse"
    )
    assert Routes({}, None, env).locate("gemini-3")[0].name == "vertex"


def test_an_intercepted_call_loses_the_agents_signature_and_keeps_to_the_clouds_paths():
    origin = Origin("https", "bedrock-runtime.eu-west-1.amazonaws.com", 443)
    headers = {
        "authorization": "AWS4-HMAC-SHA256 Credential=X",
        "x-amz-date": "1",
        "x-amz-security-token": "t",
    }
    request, _ = sent(AWS, "/model/a/converse", "bedrock", origin, headers)
    assert (request.url, request.headers) == (f"{origin}/model/a/converse", {})
    with pytest.raises(OrcaError, match="not a model route"):
        sent(AWS, "/async-invoke/embeddings", "openai", origin)


@pytest.mark.parametrize(
    ("env", "target", "message"),
    [
        ({"AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "a"}, "/bedrock/model/a/invoke", "has no access"),
        (AWS | {"AWS_REGION": "x.test/"}, "/bedrock/model/a/invoke", "AWS_REGION, which is not a plain name"),
        (AWS | {"AWS_ENDPOINT_URL": "https://vpc.test"}, "/bedrock/model/a/invoke", "follows neither"),
        (AWS | {"AWS_USE_FIPS_ENDPOINT": "true"}, "/bedrock/model/a/invoke", "follows neither"),
        ({"CLAUDE_CODE_USE_FOUNDRY": "1"}, "/foundry/v1/messages", "needs ANTHROPIC_FOUNDRY_RESOURCE"),
        (GOOGLE | {"CLOUD_ML_REGION": ""}, f"/vertex/v1/{CLAUDE}", "needs CLOUD_ML_REGION"),
        (GOOGLE, f"/vertex/v1/projects/other/locations/us-east5/{CLAUDE}", "the project other is not"),
        (GOOGLE, f"/vertex/v1/projects/mine/locations/asia-east1/{CLAUDE}", "the region asia-east1 is not"),
        (GOOGLE, "/vertex/v1/projects/mine/locations/us-east5/customJobs/messages", "not a model route"),
        (GOOGLE, "/vertex/v1/publishers/google/models/a%2Fb:predict", "not a model route"),
    ],
)
def test_a_call_that_the_user_did_not_provide_for_is_refused_and_never_sent_elsewhere(env, target, message):
    with pytest.raises(OrcaError, match=message):
        sent(env | {"ANTHROPIC_API_KEY": "personal"}, target)


def test_a_saved_cloud_outranks_the_variables_and_lends_its_credentials_to_no_other_server():
    saved = {"bedrock": {"url": "https://bedrock-runtime.ap-south-1.amazonaws.com", "api": "bedrock"}}
    assert "ap-south-1" in sent(AWS, "/bedrock/model/a/invoke", providers=saved)[0].url
    assert Routes({}, Config(providers=saved), AWS).cloud_facts()["region.bedrock"] == "ap-south-1"
    shared = {
        "ANTHROPIC_BEDROCK_BASE_URL": "https://gate.test/aws",
        "ANTHROPIC_BASE_URL": "https://gate.test",
    }
    assert sent(AWS | shared, "/v1/messages")[1] is None


@pytest.mark.parametrize(
    ("model", "url"),
    [
        ("bedrock/eu.anthropic.claude-opus-5-5", "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        ("claude-opus-5-5", "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        ("us.amazon.nova-pro-v1:0", "https://bedrock-runtime.us-east-1.amazonaws.com"),
        ("anthropic.claude-opus-5-6", "https://bedrock-mantle.eu-west-1.api.aws"),
        ("vertex/claude-sonnet-4-5@20250929", "https://us-east5-aiplatform.googleapis.com"),
        ("foundry/claude-sonnet-5-6", "https://team.services.ai.azure.com"),
    ],
)
def test_a_model_has_a_price_under_its_clouds_name_for_it(model, url):
    assert 0.5 < cost_of(model, Usage(input=100_000), {}, url) * 10 < 10


def claudes_routes(folder, env, upstream=None, config=None):
    found = claude_servers.claude_servers(Sources(folder=folder, project=folder / "project", env=env))
    return Routes({"anthropic": upstream}, config, env, found)


def test_a_user_on_a_cloud_sends_nothing_to_anthropic_without_a_key_for_it(tmp_path):
    with pytest.raises(OrcaError, match="is on Amazon Bedrock"):
        claudes_routes(tmp_path, AWS).for_model("claude-opus-5-6", "anthropic")


@pytest.mark.parametrize("proof", ["token", "helper"])
def test_what_is_meant_for_a_clouds_gateway_never_goes_to_anthropic(tmp_path, proof):
    env = AWS | {"CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "ANTHROPIC_CUSTOM_HEADERS": "X-Gate-Key: the-gates"}
    if proof == "token":
        env["ANTHROPIC_AUTH_TOKEN"] = "the-gates"
    else:
        (tmp_path / "settings.json").write_text(json.dumps({"apiKeyHelper": "echo the-gates"}))
    assert claudes_routes(tmp_path, env).named["bedrock"].credential
    for routes in (claudes_routes(tmp_path, env), Routes({}, None, env)):
        with pytest.raises(OrcaError, match="no key"):
            routes.for_model("claude-opus-5-6", "anthropic")
    vendor = claudes_routes(tmp_path, env | {"ANTHROPIC_API_KEY": "personal"}).families["anthropic"]
    assert (vendor.secrets(), vendor.headers) == (("personal",), {})


def test_a_fork_on_another_server_does_not_go_on_calling_the_recordings_cloud(tmp_path):
    def url(upstream):
        tokyo = {"url": "https://bedrock-runtime.ap-northeast-1.amazonaws.com", "api": "bedrock"}
        routes = claudes_routes(tmp_path, AWS, upstream, Config(providers={"tokyo": tokyo}))
        path = "/bedrock/model/a/invoke"
        return routes.for_call("anthropic", None, path, named=True).url_for(path)

    assert "eu-west-1" in url(None) and "ap-northeast-1" in url("tokyo")
    with pytest.raises(OrcaError, match=r"you have told orca to use https://gate\.test"):
        url("https://gate.test")


def test_a_saved_cloud_replaces_the_users_with_a_warning_but_not_the_companys(tmp_path, monkeypatch):
    def routes(region):
        saved = {"url": f"https://bedrock-runtime.{region}.amazonaws.com/", "api": "bedrock"}
        return claudes_routes(tmp_path, AWS, config=Config(providers={"bedrock": saved}))

    assert "the bedrock of `orca setup`" in routes("ap-south-1").warnings[0]
    monkeypatch.setattr(claude_servers, "MANAGED", tmp_path)
    (tmp_path / "managed-settings.json").write_text(json.dumps({"env": AWS}))
    assert not routes("eu-west-1").warnings
    with pytest.raises(OrcaError, match="your company's settings choose"):
        routes("ap-south-1")


def test_a_flag_replaces_the_users_cloud_with_a_warning_but_not_the_companys(tmp_path, monkeypatch):
    routes = claudes_routes(tmp_path, AWS, "https://gate.test")
    assert not routes.clouds and "CLAUDE_CODE_USE_BEDROCK is not followed" in routes.warnings[0]
    monkeypatch.setattr(claude_servers, "MANAGED", tmp_path)
    (tmp_path / "managed-settings.json").write_text(json.dumps({"env": AWS}))
    assert claudes_routes(tmp_path, {}).clouds == ["bedrock", "mantle"]
    with pytest.raises(OrcaError, match="your company's settings choose a cloud"):
        claudes_routes(tmp_path, {}, "https://gate.test")


def test_a_cloud_can_be_the_upstream_of_an_agent_that_knows_nothing_of_it():
    provider = Routes({"anthropic": "bedrock"}, None, {"AWS_REGION": "eu-west-1"}).families["anthropic"]
    http = HttpRequest("POST", None, "/v1/messages?beta=true", {}, b'{"model": "a:0", "stream": true}')
    request = provider.prepare(http, agent_auth=True)
    assert request.url.endswith(".amazonaws.com/model/a%3A0/invoke-with-response-stream")
    assert json.loads(request.body) == {"anthropic_version": "bedrock-2023-05-31"}


def test_only_an_arn_may_hold_an_encoded_slash():
    check_target(
        "/bedrock/model/arn:aws:bedrock:eu-west-1:1:inference-profile%2Fabc/invoke", model_route=True
    )
    for model in ("a%2Fb", "arn%2F..%2Fb", "arn%252Fb", "arn%2F%2Fb"):
        with pytest.raises(AddressError):
            check_target(f"/bedrock/model/{model}/invoke", model_route=True)


def test_each_real_call_to_a_cloud_has_a_path_that_is_passed_on(shared):
    with gzip.open(shared / "exchanges/exchanges.jsonl.gz", "rt") as lines:
        rows = [json.loads(line) for line in lines]
    for kind, host in ("vertex", "aiplatform"), ("mantle", "bedrock-mantle"):
        paths = [row["path"].partition("?")[0] for row in rows if host in row["host"]]
        assert paths and all(map(KINDS[kind].paths.fullmatch, paths))
