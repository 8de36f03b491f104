"""Bedrock, Vertex and Azure, as the user has set them up in their variables or with `orca setup`."""

import re
from collections.abc import Mapping
from dataclasses import replace

from orca.adapters.clouds import BASE_URLS, GEMINI_ON_VERTEX, SKIPS, is_on, switched_on
from orca.base.errors import OrcaError, UsageError
from orca.providers.clouds.credentials import AwsSignature, Host, aws_region, entra_token, google_token
from orca.providers.clouds.servers import Bedrock, Cloud, Foundry, Mantle, Unusable, Vertex
from orca.providers.provider import ApiKey, Credential, Provider

KINDS: dict[str, type[Cloud]] = {cloud.kind: cloud for cloud in (Bedrock, Mantle, Vertex, Foundry)}
# Credentials alone do not let an agent use a cloud: many users have them for other work.
_SIGNS = {
    "bedrock": "AWS_BEARER_TOKEN_BEDROCK",
    "vertex": "ANTHROPIC_VERTEX_PROJECT_ID",
    "foundry": "ANTHROPIC_FOUNDRY_RESOURCE",
}
_AWS_REGION = re.compile(r"\.([a-z]+(?:-[a-z]+)+-\d+)\.")
_VERTEX_URL = re.compile(r"(.+?)/v1(?:beta1)?/projects/([\w.:-]+)/locations/([a-z0-9-]+)/?")
_NAME = re.compile(r"[\w.:-]+", re.ASCII)


def chosen_clouds(host: Host) -> dict[str, Provider]:
    """The clouds that the user's variables choose for their agents."""
    chosen = {*switched_on(host.env), *(["vertex"] if is_on(host.first(GEMINI_ON_VERTEX)) else [])}
    chosen |= {kind for kind in KINDS if host.first(*BASE_URLS[kind], _SIGNS.get(kind, ""))}
    return {kind: cloud_of(host, kind) for kind in sorted(chosen)}


def cloud_of(host: Host, kind: str) -> Cloud:
    """The cloud that the variables describe. What is wrong with them is raised only when it is used."""
    try:
        cloud = configured_cloud(kind, _url(host, kind), kind, None, host)
    except OrcaError as problem:
        return _unusable(kind, problem)
    if is_on(host.first(SKIPS[kind])) and not isinstance(cloud.credential, ApiKey):
        return replace(cloud, credential=_key(host, "ANTHROPIC_AUTH_TOKEN"))  # a gateway signs for the user
    return cloud


def configured_cloud(name: str, url: str, kind: str, key: str | None, host: Host) -> Cloud:
    """The cloud at a URL. Without a `key`, it gets the credentials that its own clients would use."""
    cloud = KINDS[kind].configured(name, url, kind, key)
    credential: Credential
    if isinstance(cloud, Vertex):
        if not (found := _VERTEX_URL.fullmatch(cloud.url)):
            hint = "write it as https://HOST/v1/projects/PROJECT/locations/REGION"
            raise UsageError(f"the URL for {name} names no project and region", hint)
        others = frozenset(host.env[each] for each in host.env if each.startswith("VERTEX_REGION_"))
        cloud = replace(cloud, url=found[1], project=found[2], region=found[3], other_regions=others)
        credential = google_token(host)
    elif isinstance(cloud, Foundry):
        credential = (
            _key(host, "ANTHROPIC_FOUNDRY_AUTH_TOKEN")
            or _key(host, "ANTHROPIC_FOUNDRY_API_KEY", "x-api-key")
            or entra_token(host, "https://ai.azure.com/.default")
        )
    else:
        region = found[1] if (found := _AWS_REGION.search(cloud.origin.host)) else aws_region(host)
        cloud = replace(cloud, region=region or "us-east-1")  # behind a gateway, Claude Code's default
        service = "bedrock" if isinstance(cloud, Bedrock) else "bedrock-mantle"
        credential = _key(host, "AWS_BEARER_TOKEN_BEDROCK") or AwsSignature(host, service, cloud.region)
    return replace(cloud, credential=cloud.credential or credential)


def with_entra(provider: Provider, host: Host) -> Provider:
    """Azure OpenAI without a key gets a token, but only on Azure's own hosts."""
    if provider.azure and not provider.credential and provider.origin.host.endswith(".azure.com"):
        token = entra_token(host, "https://cognitiveservices.azure.com/.default")
        return replace(provider, credential=_key(host, "AZURE_OPENAI_AD_TOKEN") or token)
    return provider


def cloud_for_call(family: str, path: str, providers: Mapping[str, Provider]) -> Provider | None:
    """The cloud that a call to the proxy's base URL is meant for, if any."""
    if not (kind := next((name for name in (path[1:].partition("/")[0], family) if name in KINDS), None)):
        return None
    if isinstance(cloud := providers.get(kind), Cloud):
        return cloud
    message = f"the agent asks {KINDS[kind].title}, to which this run has no access"
    return _unusable(kind, OrcaError(message, f"set it up, or give a fork --model, as in {kind}/MODEL"))


def in_place_of_vendor(kind: str) -> Provider:
    """What stands for Anthropic's own API, for a user who is on a cloud and has no key for it."""
    message = f"your Claude Code is on {KINDS[kind].title}, and there is no key for Anthropic's own API"
    return _unusable(kind, OrcaError(message, f"give --model {kind}/MODEL, or set ANTHROPIC_API_KEY"))


def in_place_of_cloud(kind: str, given: Provider) -> Provider:
    """What a run that was recorded on a cloud gets, if the user has `given` orca another server."""
    if isinstance(given, KINDS[kind]):
        return given
    message = f"the agent asks {KINDS[kind].title}, and you have told orca to use {given.origin}"
    hint = "drop that server, or send it every call with --upstream-anthropic NAME/MODEL"
    return _unusable(kind, OrcaError(message, hint))


def _url(host: Host, kind: str) -> str:
    url = host.first(*BASE_URLS[kind])
    if kind == "vertex":
        names = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")
        project = _name(kind, names[0], host.first(*names))
        region = _name(kind, "CLOUD_ML_REGION", host.first("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"))
        root = url or host.first("GOOGLE_VERTEX_BASE_URL") or Vertex.url_in(region)
        return f"{root.rstrip('/').removesuffix('/v1')}/v1/projects/{project}/locations/{region}"
    if url:
        return url
    if kind == "foundry":
        return (
            f"https://{_name(kind, _SIGNS[kind], host.first(_SIGNS[kind]))}.services.ai.azure.com/anthropic"
        )
    if host.first("AWS_ENDPOINT_URL") or is_on(host.first("AWS_USE_FIPS_ENDPOINT")):
        problem = "AWS_ENDPOINT_URL or AWS_USE_FIPS_ENDPOINT moves AWS's clients, and orca follows neither"
        raise OrcaError(problem, f"export the URL of {KINDS[kind].title} as {BASE_URLS[kind][0]}")
    region = _name(kind, "AWS_REGION", aws_region(host))
    if kind == "mantle":
        return f"https://bedrock-mantle.{region}.api.aws/anthropic"
    return f"https://bedrock-runtime.{region}.amazonaws.com"


def _name(kind: str, variable: str, value: str) -> str:
    """A value that becomes part of a URL."""
    if not _NAME.fullmatch(value):
        problem = "is not a plain name" if value else "is not set"
        hint = f"export it, or run `orca setup {kind} --api {kind} --url URL`"
        raise OrcaError(f"{KINDS[kind].title} needs {variable}, which {problem}", hint)
    return value


def _key(host: Host, variable: str, header: str = "authorization") -> ApiKey | None:
    return ApiKey(key, (header,)) if (key := host.first(variable)) else None


def _unusable(kind: str, problem: OrcaError) -> Unusable:
    return Unusable(kind, f"https://{kind}.invalid", ("anthropic",), problem=problem)
