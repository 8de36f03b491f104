"""The `Provider` of each cloud: its paths, and the form in which it takes a fork's request.

A cloud's credentials open far more than its models. So a URL is never the agent's own path: it is built from
a path that runs a model or counts tokens, and any other is refused.
"""

import json
import re
from dataclasses import dataclass, replace
from typing import ClassVar, NoReturn
from urllib.parse import quote, urlsplit

from orca.adapters.base import DUMMY_KEY
from orca.adapters.clouds import PROJECT
from orca.base.errors import OrcaError
from orca.net.http import HttpRequest
from orca.providers.clouds.credentials import Renewing
from orca.providers.provider import OutgoingRequest, Provider
from orca.wire import envelopes

_MESSAGES = "/v1/messages"
_SIGNATURE_HEADERS = ("x-amz-date", "x-amz-content-sha256", "x-goog-user-project")


@dataclass(frozen=True)
class Cloud(Provider):
    """A cloud's model service. The agent reaches it under the path /KIND of the proxy."""

    kind: ClassVar[str]
    title: ClassVar[str]
    paths: ClassVar[re.Pattern[str]]

    region: str = ""

    def check(self) -> None:
        """Raise if the user's credentials cannot be had."""
        if isinstance(self.credential, Renewing):
            self.credential.check()

    def prepare(self, http: HttpRequest, model: str | None = None, *, agent_auth: bool) -> OutgoingRequest:
        """A call in the plain form of the Messages API is put into the cloud's."""
        if http.path == _MESSAGES:
            http = self._wrapped(http, model or str(json.loads(http.body).get("model")))
        # What the agent has signed was meant for the proxy's address.
        signed = http.headers.get("authorization", "").startswith("AWS4-")
        headers = {name: value for name, value in http.headers.items() if name not in _SIGNATURE_HEADERS}
        return super().prepare(replace(http, headers=headers), agent_auth=agent_auth and not signed)

    def url_for(self, target: str) -> str:
        """The URL of a call. Raises `OrcaError` for a path that the user's credentials are not lent to."""
        path, _, query = target.partition("?")
        path = path.removeprefix(self._root_path if self.verbatim else f"/{self.kind}")
        if not (found := self.paths.fullmatch(path)):
            raise OrcaError(f"{path[:200]} is not a model route of {self.title}")
        query = "&".join(part for part in query.split("&") if DUMMY_KEY not in part)
        return self._url(found) + (f"?{query}" if query else "")

    async def models(self) -> list[str]:
        """Each cloud lists its models in another service, which takes other rights."""
        raise OrcaError(f"orca cannot list the models of {self.title}")

    @property
    def _root(self) -> str:
        return self.url.rstrip("/")

    @property
    def _root_path(self) -> str:
        return urlsplit(self._root).path

    def _url(self, path: re.Match[str]) -> str:
        return self._root + path[0]

    def _wrapped(self, http: HttpRequest, model: str) -> HttpRequest:
        return http


class Bedrock(Cloud):
    """Claude is asked through Invoke, which takes all of the Messages API. Converse serves any model.

    Claude Code reads the inference profiles, which are on another host, to choose its models.
    """

    kind, title = "bedrock", "Amazon Bedrock"
    paths = re.compile(
        r"/model/{id}/(invoke(-with-response-stream)?|converse(-stream)?|count-tokens)"
        r"|(?P<profiles>/inference-profiles(/{id})?)".format(id=r"\w([\w.:-]|%3[Aa]|%2[Ff]\w)*")
    )

    def dialects_for(self, model: str) -> tuple[str, ...]:
        """The ARN of an application's profile does not say whose model it is."""
        return self.dialects if "anthropic." in model else ("bedrock-converse",)

    def _url(self, path: re.Match[str]) -> str:
        root = self._root.replace("//bedrock-runtime", "//bedrock") if path["profiles"] else self._root
        return root + path[0]

    def _wrapped(self, http: HttpRequest, model: str) -> HttpRequest:
        body, headers = envelopes.for_bedrock(plain := json.loads(http.body), http.headers)
        target = (
            f"/model/{quote(model, safe='')}/invoke{'-with-response-stream' if plain.get('stream') else ''}"
        )
        return replace(http, target=target, headers=headers, body=json.dumps(body).encode())


class Mantle(Cloud):
    """Bedrock's endpoint for the makers' own APIs. Its `url` is that of the Messages API."""

    kind, title = "mantle", "Amazon Bedrock's Mantle"
    paths = re.compile(r"/v1/messages(/count_tokens)?|(?P<openai>(/openai)?/v1/(responses|chat/completions))")

    def dialects_for(self, model: str) -> tuple[str, ...]:
        """Each maker's models speak the maker's API, and open models speak Chat Completions."""
        if "anthropic." in model:
            return ("anthropic",)
        return ("openai-responses",) if re.search(r"openai\.gpt-\d", model) else ("openai",)

    def prepare(self, http: HttpRequest, model: str | None = None, *, agent_auth: bool) -> OutgoingRequest:
        """OpenAI's own models have a path of their own."""
        if model and http.path == "/v1/responses":
            http = replace(http, target=f"/openai{http.target}")
        return super().prepare(http, model, agent_auth=agent_auth)

    def _url(self, path: re.Match[str]) -> str:
        return (self._root.removesuffix("/anthropic") if path["openai"] else self._root) + path[0]


class Foundry(Cloud):
    """Claude in Microsoft Foundry. A deployment's name stands for the model."""

    kind, title = "foundry", "Microsoft Foundry"
    paths = re.compile(r"/v1/messages(/count_tokens)?")


@dataclass(frozen=True)
class Vertex(Cloud):
    """Its `url` ends before the API's version. The project is always the user's own."""

    kind, title = "vertex", "Google Vertex AI"
    paths = re.compile(
        r"/(?P<version>v1(beta1?)?)(/projects/(?P<project>[\w.:-]+)/locations/(?P<region>[\w-]+))?"
        r"(?:(/publishers/(?P<publisher>[\w-]+))?/models/(?P<call>\w([\w.@-]|%40)*:"
        r"(rawPredict|streamRawPredict|generateContent|streamGenerateContent|countTokens|embedContent|predict))"
        r"|(/endpoints/openapi)?/chat/completions)"
    )

    project: str = ""
    other_regions: frozenset[str] = frozenset()
    """Those that the user has chosen for single models."""

    @staticmethod
    def url_in(region: str) -> str:
        """Google's own server for a region."""
        if region in ("us", "eu"):
            return f"https://aiplatform.{region}.rep.googleapis.com"
        return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"

    def dialects_for(self, model: str) -> tuple[str, ...]:
        """Open models, which are named MAKER/MODEL, speak Chat Completions."""
        return ("anthropic" if model.startswith("claude") else "openai" if "/" in model else "gemini",)

    def _url(self, path: re.Match[str]) -> str:
        region = path["region"] or self.region
        if path["project"] not in (None, PROJECT, self.project):
            raise OrcaError(f"the project {path['project']} is not the one that you set for {self.title}")
        if region not in (self.region, *self.other_regions):
            raise OrcaError(f"the region {region} is not one that you set for {self.title}")
        root = self.url_in(region) if self._root == self.url_in(self.region) else self._root
        version = "v1" if path["version"] == "v1" else "v1beta1"
        model = f"publishers/{path['publisher'] or 'google'}/models/{path['call']}"
        call = model if path["call"] else "endpoints/openapi/chat/completions"
        return f"{root}/{version}/projects/{self.project}/locations/{region}/{call}"

    def _wrapped(self, http: HttpRequest, model: str) -> HttpRequest:
        body = envelopes.for_vertex(json.loads(http.body), http.headers)
        call = f"{quote(model, safe='@')}:{'streamRawPredict' if body.get('stream') else 'rawPredict'}"
        return replace(http, target=f"/v1/publishers/anthropic/models/{call}", body=json.dumps(body).encode())


@dataclass(frozen=True)
class Unusable(Cloud):
    """A cloud that is not set up. Its calls fail with `problem`, and never fall to another server."""

    problem: OrcaError | None = None

    def check(self) -> NoReturn:
        """Raise the problem."""
        assert self.problem
        raise self.problem

    def url_for(self, target: str) -> str:
        """Raise the problem."""
        self.check()

    async def models(self) -> list[str]:
        """Raise the problem."""
        self.check()
