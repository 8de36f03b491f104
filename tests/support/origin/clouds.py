"""One origin that plays Bedrock, Mantle, Vertex and Foundry, and checks each one's signature or token."""

import base64
import hashlib
import hmac
import json
import re
import string
import struct
import time
import zlib
from types import SimpleNamespace
from urllib.parse import parse_qs, quote, unquote

from aiohttp import web
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from . import chat, converse, gemini, messages, responses
from .checks import Rejected, new_id, require
from .script import fail
from .server import ScriptedOrigin, Seen, _send

REGION, PROJECT, LOCATION = "eu-west-1", "made-up-project", "europe-west1"
NEWER = "2026-10-21"  # the version that Anthropic's current SDK sends to every cloud
BEDROCK_BETAS = (
    "interleaved-thinking",
    "tool-search",
    "per-turn",
    "thinking-",
    "context-management",
    "effort",
)
_BEDROCK = re.compile(r"/model/([^/]+)/(invoke|converse|count-tokens)(-with-response-stream|-stream)?")
_VERTEX = re.compile(rf"/v1(?:beta1)?/projects/{PROJECT}/locations/[\w-]+/(.+)")
_SIGNED = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)")
_PLAIN = {
    "/anthropic/v1/messages": messages,
    "/openai/v1/responses": responses,
    "/v1/chat/completions": chat,
    "endpoints/openapi/chat/completions": chat,
}


def frame(headers, payload):
    """One message of AWS's event stream."""
    head = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
        for name, value in headers.items()
    )
    prelude = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + payload
    return message + struct.pack(">I", zlib.crc32(message))


def event_frame(kind, fields):
    payload = json.dumps(fields | {"p": string.ascii_letters + string.digits}, ensure_ascii=False).encode()
    return frame(
        {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}, payload
    )


def chunk_frame(event):
    return event_frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


class CloudOrigin(ScriptedOrigin):
    """`aws` maps each access key to its secret and session token. `tokens` are the valid bearer tokens.

    It is also Google's token server, at /token, for the account of `service_account`. Foundry is under
    /foundry. A token that it gives out lasts `token_life` seconds.
    """

    def __init__(self, script, **options):
        super().__init__(script, **options)
        self.aws, self.tokens, self.token_life = {}, [], 3600
        self._google_key = None

    def aws_keys(self):
        keys = new_id("ASIA", 16, string.ascii_uppercase), new_id("", 40), new_id("IQoJ", 120)
        self.aws[keys[0]] = keys[1:]
        return keys

    def token(self):
        self.tokens.append(new_id("token", 24, string.ascii_lowercase))  # no detector takes it for a secret
        return self.tokens[-1]

    def service_account(self):
        self._google_key = rsa.generate_private_key(65537, 1024)
        pem = self._google_key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        names = {"type": "service_account", "project_id": PROJECT, "client_email": "robot@made-up.test"}
        return names | {"private_key": pem.decode(), "token_uri": f"{self.url}/token"}

    @property
    def secrets(self):
        return [*self.aws, *(value for pair in self.aws.values() for value in pair), *self.tokens]

    async def _handle(self, request):
        body, path = await request.read(), request.rel_url.raw_path
        if path == "/token":
            return self._grant(parse_qs(body.decode())["assertion"][0])
        seen = Seen(request.method, path, request.query_string, request.headers, body, 200)
        self.requests.append(seen)
        try:
            self._authenticate(request, body)
            if path == "/inference-profiles":
                return web.json_response({"inferenceProfileSummaries": []})
            if path.startswith("/inference-profiles/"):
                model = f"arn:aws:bedrock:{REGION}::foundation-model/anthropic.claude-opus-5-5"
                return web.json_response({"models": [{"modelArn": model}]})
            if call := _BEDROCK.fullmatch(path):
                return await self._bedrock(request, seen, unquote(call[1]), call[2], bool(call[3]))
            step, reply = await self._elsewhere(request, seen)
        except Rejected as refusal:
            seen.rejected, step = str(refusal), fail(refusal.status, str(refusal))
        seen.status = step.status
        return await _send(request, step, reply if step.status == 200 else {"message": step.text})

    def _grant(self, assertion):
        signed, _, signature = assertion.rpartition(".")
        signature = base64.urlsafe_b64decode(f"{signature}==")
        self._google_key.public_key().verify(signature, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        claims = json.loads(base64.urlsafe_b64decode(signed.partition(".")[2] + "=="))
        assert claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
        return web.json_response({"access_token": self.token(), "expires_in": self.token_life})

    def _authenticate(self, request, body):
        given = request.headers.get("authorization", "")
        if given.removeprefix("Bearer ") in self.tokens or request.headers.get("x-api-key") in self.tokens:
            return
        found = _SIGNED.fullmatch(given)
        if not found or found[1] not in self.aws:
            raise Rejected("no valid signature or token", 403 if found else 401)
        key, scope, names, signature = found.groups()
        (secret, session), date = self.aws[key], request.headers.get("x-amz-date", "")
        service = "bedrock-mantle" if request.path in _PLAIN else "bedrock"
        required = {"host", *(name.lower() for name in request.headers if name.lower().startswith("x-amz-"))}
        canonical = [request.method, quote(request.rel_url.raw_path, safe="/~")]
        canonical += ["&".join(sorted(request.rel_url.raw_query_string.split("&")))]
        canonical += [
            f"{name}:{' '.join(request.headers.get(name, '').split())}" for name in names.split(";")
        ]
        canonical = "\n".join([*canonical, "", names, hashlib.sha256(body).hexdigest()])
        text = f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        digest = f"AWS4{secret}".encode()
        for part in (date[:8], REGION, service, "aws4_request", text):
            digest = hmac.digest(digest, part.encode(), "sha256")
        recent = date >= time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() - 300))
        complete = (
            required <= set(names.split(";")) and request.headers.get("x-amz-security-token") == session
        )
        if not (digest.hex() == signature and recent and complete):
            raise Rejected(f"The signature does not match. The canonical string was '{canonical}'", 403)

    async def _ask(self, request, dialect, body, betas=None):
        headers = request.headers if betas is None else {"anthropic-beta": ",".join(betas)}
        asked = SimpleNamespace(headers=headers, path=request.path)
        return await self._infer(asked, json.dumps(body).encode(), dialect)

    async def _bedrock(self, request, seen, model, action, stream):
        body, betas = seen.json, []
        if action == "count-tokens":
            return web.json_response(
                {"inputTokens": len(base64.b64decode(body["input"]["invokeModel"]["body"]))}
            )
        if "inputText" in body:
            return web.json_response({"embedding": [len(body["inputText"])]})
        if action == "converse":
            body = converse.as_messages(model, body)
        else:
            require(body.pop("anthropic_version", "") in ("bedrock-2023-05-31", NEWER), "Invalid API version")
            for name in body.keys() & {"model", "stream"}:
                raise Rejected(f"{name}: Extra inputs are not permitted")
            betas = body.pop("anthropic_beta", [])
            require(all(flag.startswith(BEDROCK_BETAS) for flag in betas), "invalid beta flag")
        step, reply = await self._ask(request, messages, body | {"model": model, "stream": stream}, betas)
        seen.status = step.status
        if step.status != 200:
            return web.json_response({"message": step.text}, status=step.status)
        if not stream:
            return web.json_response(converse.whole(reply) if action == "converse" else reply)
        if action == "converse":
            data = b"".join(event_frame(*event) for event in converse.events(reply))
        else:
            data = b"".join(chunk_frame(event) for _, event in reply)
        response = web.StreamResponse(headers={"content-type": "application/vnd.amazon.eventstream"})
        await response.prepare(request)
        await response.write(data[: step.abort])  # here `abort` counts bytes
        return response

    async def _elsewhere(self, request, seen):
        body, on_vertex = seen.json, _VERTEX.fullmatch(seen.path)
        path = on_vertex[1] if on_vertex else seen.path.removeprefix("/foundry")
        if claude := re.fullmatch(r"publishers/anthropic/models/([^/]+):(streamR|r)awPredict", path):
            require(
                body.pop("anthropic_version", "") in ("vertex-2023-10-16", NEWER),
                "anthropic_version: Field required",
            )
            require("model" not in body, "model: Extra inputs are not permitted")
            require(bool(body.get("stream")) == (claude[2] != "r"), "stream does not fit the method")
            return await self._ask(request, messages, body | {"model": unquote(claude[1])})
        dialect = gemini if path.startswith("publishers/google/models/") else _PLAIN.get(path)
        if not dialect:
            raise Rejected(f"no route for {seen.method} {seen.path}", 404)
        return await self._ask(request, dialect, body)
