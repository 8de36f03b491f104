"""A user's variables for each cloud: made-up credentials, a local origin, and no search for other ones."""

import json

from tests.support.origin.clouds import LOCATION, PROJECT, REGION

NO_SEARCH = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "AZURE_TOKEN_CREDENTIALS": "AzureCliCredential",
}
AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def variables_for(cloud, origin, home):
    """Foundry's token comes from an `az` in `home`/bin, which must be put on PATH."""
    if cloud == "vertex":
        (home / "account.json").write_text(json.dumps(origin.service_account()))
        return NO_SEARCH | {
            "ANTHROPIC_VERTEX_BASE_URL": f"{origin.url}/v1",
            "ANTHROPIC_VERTEX_PROJECT_ID": PROJECT,
            "CLOUD_ML_REGION": LOCATION,
            "GOOGLE_APPLICATION_CREDENTIALS": str(home / "account.json"),
        }
    if cloud == "foundry":
        printer(home, "az", {"accessToken": origin.token(), "expires_on": 2**33}, "ai.azure.com")
        return NO_SEARCH | {"ANTHROPIC_FOUNDRY_BASE_URL": f"{origin.url}/foundry/anthropic"}
    urls = {
        "bedrock": {"ANTHROPIC_BEDROCK_BASE_URL": origin.url},
        "mantle": {"ANTHROPIC_BEDROCK_MANTLE_BASE_URL": f"{origin.url}/anthropic"},
    }
    return (
        NO_SEARCH
        | urls[cloud]
        | {"AWS_REGION": REGION, **dict(zip(AWS_KEYS, origin.aws_keys(), strict=True))}
    )


def printer(home, name, document, needs=""):
    """A program that prints JSON, if its arguments hold `needs`."""
    path = home / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        f"#!/bin/sh\ncase \"$*\" in *{needs}*) echo '{json.dumps(document)}';; *) exit 1;; esac\n"
    )
    path.chmod(0o755)
    return path
