"""Print a cloud's credentials as JSON, as its own library finds them. This is a program, with no orca in it.

The libraries read only their process's variables, and start programs such as `az` from its PATH. In a process
of their own they get the variables of the agent's settings too, and no folder that the agent can write to.
"""

import json
import sys
from datetime import UTC, datetime


def bedrock() -> dict[str, object]:
    from botocore.session import Session

    if (found := Session().get_credentials()) is None:
        raise LookupError("none were found")
    keys = dict(
        zip(("AccessKeyId", "SecretAccessKey", "SessionToken"), found.get_frozen_credentials(), strict=False)
    )
    return keys | {"Expiration": getattr(found, "_expiry_time", None)}  # it has no public name


def vertex() -> dict[str, object]:
    import google.auth
    from google.auth.transport.requests import Request

    found, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
    found.refresh(Request())
    expiry = found.expiry and found.expiry.replace(tzinfo=UTC)
    return {"Token": found.token, "Expiration": expiry, "QuotaProject": found.quota_project_id}


def azure(scope: str) -> dict[str, object]:
    from azure.identity import DefaultAzureCredential

    found = DefaultAzureCredential().get_token(scope)
    return {"Token": found.token, "Expiration": datetime.fromtimestamp(found.expires_on, UTC)}


def main(extra: str, *arguments: str) -> dict[str, object]:
    try:
        return azure(*arguments) if extra == "azure" else vertex() if extra == "vertex" else bedrock()
    except ImportError:
        return {"Missing": True}
    except Exception as error:  # each library has errors of its own, and lets those of others through
        return {"Error": type(error).__name__, "Words": " ".join(str(error).split())}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:]), default=str))
