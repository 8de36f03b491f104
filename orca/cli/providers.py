"""`setup` and `models`."""

import sys
from collections.abc import Iterator
from getpass import getpass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from orca.base.errors import UsageError
from orca.base.text import printable
from orca.base.words import money
from orca.cli.app import command
from orca.cli.console import Console

if TYPE_CHECKING:
    from orca.api.providers import Setup

Name = Annotated[str | None, Argument(metavar="[NAME]", help="A provider, as in NAME/model.")]
_APIS = (
    "openai (Chat Completions, the default), openai-responses, anthropic, gemini, azure, "
    "bedrock, mantle, vertex or foundry."
)


@command("setup")
def setup(
    console: Console,
    name: Name = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="The provider's base URL.")] = None,
    api: Annotated[str | None, Option("--api", metavar="API", help=_APIS)] = None,
    gateway: Annotated[str | None, Option(metavar="URL", help="One server for every model.")] = None,
    key: Annotated[
        str | None, Option("--key", metavar="KEY", help="The key to save; - asks, or reads standard input.")
    ] = None,
    key_env: Annotated[str | None, Option(metavar="VAR", help="Read the key from this variable.")] = None,
    match: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Models that go there without a prefix. Repeatable.")
    ] = None,
    models: Annotated[str | None, Option(metavar="A,B", help="The default models of `compare`.")] = None,
    price: Annotated[
        list[str] | None, Option(metavar="MODEL=IN,OUT", help="Dollars a million tokens. Repeatable.")
    ] = None,
    remove: Annotated[
        list[str] | None, Option(metavar="NAME", help="Forget a provider, a price or `gateway`.")
    ] = None,
    probe: Annotated[bool, Option("--probe/--no-probe", help="Ask the server for its models.")] = True,
) -> None:
    """Add a provider, a gateway or a price to your config, and show it."""
    if key == "-":
        key = getpass("Key: ") if sys.stdin.isatty() else sys.stdin.readline()
    result = console.orca.setup(
        name,
        url=url,
        gateway=gateway,
        api=api,
        key=key,
        key_env=key_env,
        match=match or (),
        models=None if models is None else models.split(","),
        prices=dict(map(_price, price or ())),
        remove=remove or (),
        probe=probe,
    )
    console.result(result, _config(console, result))


@command("models")
def models(console: Console, name: Name = None) -> None:
    """List your providers' models, with their prices."""
    found = console.orca.models(name)
    rows = ([model["model"], money(model["input"]), money(model["output"])] for model in found)
    console.result(found, console.table(["MODEL", "INPUT/1M", "OUTPUT/1M"], rows))


def _price(text: str) -> tuple[str, list[float]]:
    model, _, amounts = text.rpartition("=")
    try:
        numbers = [float(amount.strip().removeprefix("$")) for amount in amounts.split(",")]
    except ValueError:
        numbers = []
    if not model.strip() or not 2 <= len(numbers) <= 4:
        hint = "write MODEL=INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]], as in my-model=0.25,2"
        raise UsageError(f"--price {text}: that is not a price", hint)
    return model.strip(), numbers


def _config(console: Console, config: "Setup") -> Iterator[str]:
    yield printable(config["path"])
    yield ""
    if servers := config["servers"]:
        rows = (
            [s["name"], s["url"], s["api"] or "any", s["key"] or "-", " ".join(s["match"])] for s in servers
        )
        yield from console.table(["NAME", "URL", "API", "KEY", "MATCH"], rows)
    else:
        yield "No provider yet. Add one with `orca setup NAME --url URL --key -`, or export a vendor's key."
    if config["models"]:
        yield from ("", f"Default models: {printable(', '.join(config['models']))}")
    if prices := config["prices"]:
        yield ""
        amounts = (
            [model, f"${price['input']:g}", f"${price['output']:g}"] for model, price in prices.items()
        )
        yield from console.table(["PRICE OF", "INPUT/1M", "OUTPUT/1M"], amounts)
