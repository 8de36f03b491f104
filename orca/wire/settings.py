"""Read the request parameters that several APIs share, such as max_tokens, from each API's own fields."""

from collections.abc import Callable
from dataclasses import dataclass

from orca.wire import envelopes
from orca.wire.model import Json, Request, WireError
from orca.wire.parsing import camel
from orca.wire.shape import Object, as_count, as_list, as_object, as_text, loads, without

_HELD_BY_PROVIDER = ("previous_response_id", "conversation", "prompt", "cachedContent", "promptVariables")
_CHOICES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


@dataclass(slots=True)
class CommonParams:
    """Shared parameters. `choice` is "auto", "none" or "required"; `forced` names a required tool."""

    max_tokens: int = 0
    temperature: Json = None
    top_p: Json = None
    stop: tuple[str, ...] = ()
    choice: str | None = None
    forced: str | None = None
    serial: bool = False
    output_schema: Json = None


def read_settings(request: Request, drop: Callable[[str], None]) -> CommonParams:
    """Read the parameters that can be translated, and call `drop` for each of the others."""
    params = without(request.params, envelopes.FIELDS)
    for name in _HELD_BY_PROVIDER:
        if params.get(name):
            raise WireError(f"{name} names content that only the first provider holds")
    for options in params.pop("tools", {}).values():
        for name in filter(options.get, options):
            drop(f"tool option {name}")
    settings = _READERS[request.dialect](params)
    for name, value in params.items():
        if isinstance(value, dict) and not name.endswith("metadata"):
            for inner in filter(value.get, value):
                drop(f"parameter {name}.{inner}")
        elif value is not False and value not in (None, "", [], {}):
            drop(f"parameter {name}")
    return settings


def _section(params: Object, name: str) -> Object:
    """Replace a nested object with a copy and return it, so that popping fields leaves the request intact."""
    section = params[name] = dict(as_object(params.get(name)))
    return section


def _stops(value: Json) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(map(as_text, as_list(value)))


def _format_schema(section: Object) -> Json:
    is_schema = as_object(section.get("format")).get("type") == "json_schema"
    return section.pop("format").get("schema") if is_schema else None


def _anthropic(params: Object) -> CommonParams:
    choice = _section(params, "tool_choice")
    kind = as_text(choice.pop("type", None))
    return CommonParams(
        max_tokens=as_count(params.pop("max_tokens", None)),
        temperature=params.pop("temperature", None),
        top_p=params.pop("top_p", None),
        stop=_stops(params.pop("stop_sequences", None)),
        choice=_CHOICES.get(kind),
        forced=as_text(choice.pop("name", None)) or None,
        serial=bool(choice.pop("disable_parallel_tool_use", False)),
        output_schema=_format_schema(_section(params, "output_config")),
    )


def _openai(params: Object) -> CommonParams:
    settings = CommonParams(
        temperature=params.pop("temperature", None),
        top_p=params.pop("top_p", None),
        serial=params.pop("parallel_tool_calls", None) is False,
    )
    choice: Json = params.get("tool_choice")
    if isinstance(choice, str):
        settings.choice = _CHOICES.get(params.pop("tool_choice"))
    elif (kind := as_object(choice).get("type")) in ("function", "custom"):
        settings.forced = as_text(as_object(choice.get(kind, choice)).get("name"))
        del params["tool_choice"]
    return settings


def _chat(params: Object) -> CommonParams:
    settings = _openai(params)
    older = params.pop("max_tokens", None)
    settings.max_tokens = as_count(params.pop("max_completion_tokens", None) or older)
    settings.stop = _stops(params.pop("stop", None))
    _section(params, "stream_options").pop("include_usage", None)
    if as_object(params.get("response_format")).get("type") == "json_schema":
        settings.output_schema = as_object(params.pop("response_format").get("json_schema")).get("schema")
    return settings


def _responses(params: Object) -> CommonParams:
    settings = _openai(params)
    settings.max_tokens = as_count(params.pop("max_output_tokens", None))
    settings.output_schema = _format_schema(_section(params, "text"))
    return settings


def _gemini(params: Object) -> CommonParams:
    config = params["generationConfig"] = camel(params.get("generationConfig"))
    tool_config = params["toolConfig"] = camel(params.get("toolConfig"))
    calling = params["functionCallingConfig"] = camel(tool_config.pop("functionCallingConfig", None))
    choice = _CHOICES.get(as_text(calling.pop("mode", None)).lower())
    one = choice == "required" and len(as_list(calling.get("allowedFunctionNames"))) == 1
    schema = config.pop("responseJsonSchema", None) or config.pop("responseSchema", None)
    if schema:
        config.pop("responseMimeType", None)
    return CommonParams(
        max_tokens=as_count(config.pop("maxOutputTokens", None)),
        temperature=config.pop("temperature", None),
        top_p=config.pop("topP", None),
        stop=_stops(config.pop("stopSequences", None)),
        choice=choice,
        forced=as_text(calling.pop("allowedFunctionNames")[0]) if one else None,
        output_schema=schema,
    )


def _converse(params: Object) -> CommonParams:
    config, output = _section(params, "inferenceConfig"), _section(params, "outputConfig")
    choice = as_object(_section(params, "toolConfig").pop("toolChoice", None))
    structure = as_object(as_object(output.pop("textFormat", None)).get("structure"))
    schema = as_text(as_object(structure.get("jsonSchema")).get("schema"))
    return CommonParams(
        max_tokens=as_count(config.pop("maxTokens", None)),
        temperature=config.pop("temperature", None),
        top_p=config.pop("topP", None),
        stop=_stops(config.pop("stopSequences", None)),
        choice=_CHOICES.get(next(iter(choice), "")),
        forced=as_text(as_object(choice.get("tool")).get("name")) or None,
        output_schema=loads(schema) if schema else None,
    )


_READERS = {
    "anthropic": _anthropic,
    "openai": _chat,
    "openai-responses": _responses,
    "gemini": _gemini,
    "bedrock-converse": _converse,
}
