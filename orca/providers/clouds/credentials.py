"""Credentials that expire. The clouds' own libraries find them on the host, each time they run out."""

import asyncio
import json
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

from orca.adapters.servers import KeyHelper
from orca.base.errors import OrcaError
from orca.providers.key_helpers import Expiring, Grant, HelpedKey
from orca.providers.provider import OutgoingRequest
from orca.workspace.paths import part_inside

_AWS_KEYS = {
    "AccessKeyId": "AWS_ACCESS_KEY_ID",
    "SecretAccessKey": "AWS_SECRET_ACCESS_KEY",
    "SessionToken": "AWS_SESSION_TOKEN",
}
_FILE_VARIABLE = re.compile(
    r"AWS_\w+_FILE|GOOGLE_APPLICATION_CREDENTIALS|CLOUDSDK_CONFIG|AZURE_\w+_(FILE|PATH|DIR)"
)
_EARLY = 300  # seconds before they expire
_UNDATED_LIFE = 900
_REMEMBERED = 9


@dataclass(frozen=True, repr=False)
class Host:
    """The user's variables, with their agent's own, and the folders that the agent can change."""

    env: Mapping[str, str]
    writable: Sequence[Path] = ()
    aws_export: str | None = None
    """Claude Code's `awsCredentialExport`."""
    aws_login: str | None = None

    def first(self, *names: str) -> str:
        """The value of the first of these variables that is set."""
        return next(filter(None, (self.env.get(name, "").strip() for name in names)), "")


class Renewing(Expiring):
    """A `Credential` that is a bearer token, from `fetch.py` with these `arguments`."""

    def __init__(self, host: Host, owner: str, login: str, *arguments: str) -> None:
        super().__init__(_REMEMBERED)
        self._host, self._owner, self._login, self._arguments = host, owner, login, arguments

    def check(self) -> None:
        """Get the credentials now, so that a run which cannot have them does not start."""
        self._current(lambda: self._renew(quote=True))

    async def sign(self, request: OutgoingRequest) -> Mapping[str, str]:
        """The headers that prove the user. The agent sees an error here, so it does not quote the library."""
        return await asyncio.to_thread(lambda: self._headers(self._current(self._renew), request))

    def _headers(self, grant: Grant, request: OutgoingRequest) -> Mapping[str, str]:
        billed = {"x-goog-user-project": project} if (project := grant.get("QuotaProject")) else {}
        return {"authorization": f"Bearer {grant['Token']}", **billed}

    def _renew(self, *, quote: bool = False) -> tuple[Grant, float, Iterable[str]]:
        grant = self._fetch()
        if grant.get("Missing"):
            extra = self._arguments[0]
            hint = f"install orca with it: in its checkout, pipx install --force '.[{extra}]'"
            raise OrcaError(f"orca's {extra} extra is missing", hint)
        if error := grant.get("Error"):
            problem, hint = f"cannot get your {self._owner} credentials", f"run `{self._login}` on the host"
            if quote:
                raise OrcaError(f"{problem}: {grant['Words'][:600]}", hint)
            raise OrcaError(f"{problem} ({error}); {hint}, and this run picks them up")
        end = grant.get("Expiration")
        until = datetime.fromisoformat(end).timestamp() - _EARLY if end else time.time() + _UNDATED_LIFE
        return grant, until, filter(None, map(grant.get, ("Token", *_AWS_KEYS)))

    def _fetch(self) -> Grant:
        files = {
            name: path for name, path in self._host.env.items() if path and _FILE_VARIABLE.fullmatch(name)
        }
        files = {name: os.path.abspath(os.path.expanduser(path)) for name, path in files.items()}
        for name, path in files.items():
            if any(part_inside(Path(path), root) is not None for root in self._host.writable):
                raise OrcaError(
                    f"{name} names a file that the agent can read and change", "move it out of the project"
                )
        argv = (sys.executable, "-P", str(Path(__file__).with_name("fetch.py")), *self._arguments)
        name, env = f"the library of {self._owner}", {**self._host.env, **files}
        return dict(
            json.loads(self._output(KeyHelper(name=name, argv=argv, seconds=0, env=env, is_orcas=True)))
        )

    def _output(self, helper: KeyHelper) -> str:
        return HelpedKey(helper, (), self._host.writable).output()


def google_token(host: Host) -> Renewing:
    """From Application Default Credentials."""
    return Renewing(host, "Google Cloud", "gcloud auth application-default login", "vertex")


def entra_token(host: Host, scope: str) -> Renewing:
    """From Microsoft Entra ID, for the identity that `DefaultAzureCredential` finds."""
    return Renewing(host, "Azure", "az login", "azure", scope)


class AwsSignature(Renewing):
    """Signature Version 4, which covers the URL and the body."""

    def __init__(self, host: Host, service: str, region: str) -> None:
        super().__init__(host, "AWS", host.aws_login or "aws sso login", "bedrock")
        self._service, self._region = service, region
        self._exported = {field: value for field, name in _AWS_KEYS.items() if (value := host.first(name))}
        self._used.extend(self._exported.values())

    def _headers(self, grant: Grant, request: OutgoingRequest) -> Mapping[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        # A proxy on the way may change the other headers, and AWS does not need them signed.
        given = {name: value for name, value in request.headers.items() if name.startswith("x-amz")}
        signed = AWSRequest(request.method, request.url, given, request.body)
        SigV4Auth(Credentials(*map(grant.get, _AWS_KEYS)), self._service, self._region).add_auth(signed)
        return {name.lower(): value for name, value in signed.headers.items()}

    def _fetch(self) -> Grant:
        if find_spec("botocore") is None:
            return {"Missing": "botocore"}
        if command := self._host.aws_export:
            return self._run_export(command)
        return (
            self._exported
            if self._exported.keys() >= {"AccessKeyId", "SecretAccessKey"}
            else super()._fetch()
        )

    def _run_export(self, command: str) -> Grant:
        helper = KeyHelper(
            name="awsCredentialExport", argv=("/bin/sh", "-c", command), seconds=0, env=self._host.env
        )
        try:
            document = json.loads(self._output(helper))
            grant = {
                name: str(value) for name, value in document.get("Credentials", document).items() if value
            }
            if "Expiration" in grant:
                datetime.fromisoformat(grant["Expiration"])
            if grant.keys() >= {"AccessKeyId", "SecretAccessKey"}:
                return grant
        except (ValueError, AttributeError):
            pass
        raise OrcaError(
            f"{helper.name} printed no credentials", "have it print what `aws sts assume-role` does"
        )


def aws_region(host: Host) -> str:
    """The region of the user's variables, or else of their profile."""
    if (region := host.first("AWS_REGION", "AWS_DEFAULT_REGION")) or find_spec("botocore") is None:
        return region
    from botocore.configloader import load_config
    from botocore.exceptions import ConfigNotFound, ConfigParseError

    try:
        profiles = load_config(host.first("AWS_CONFIG_FILE") or "~/.aws/config")["profiles"]
    except ConfigNotFound:
        return ""
    except ConfigParseError as error:
        raise OrcaError(str(error), "mend the file, or export AWS_REGION") from None
    return str(profiles.get(host.first("AWS_PROFILE") or "default", {}).get("region", ""))
