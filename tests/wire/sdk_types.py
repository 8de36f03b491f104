"""A request body checked against an official SDK's parameter types, with no field to spare."""

import functools
import types
import typing
from collections.abc import Mapping

import typing_extensions
from anthropic.types.message_create_params import MessageCreateParams
from openai.types.chat.completion_create_params import CompletionCreateParams
from openai.types.responses.response_create_params import ResponseCreateParams

from tests.wire.samples import ANTHROPIC, CHAT, GEMINI, RESPONSES

PARAMS = {ANTHROPIC: MessageCreateParams, CHAT: CompletionCreateParams, RESPONSES: ResponseCreateParams}


def check_request(api, body):
    if api != GEMINI:
        assert conforms(body, PARAMS[api]), body


@functools.cache
def fields_of(kind):
    return typing_extensions.get_type_hints(kind, include_extras=True)


def conforms(value, kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return conforms(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(kind):
        fields = fields_of(kind)
        required = {name for name, field in fields.items() if typing.get_origin(field) is typing.Required}
        fits = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return fits and all(conforms(value[name], fields[name]) for name in value)
    if origin and issubclass(origin, Mapping):
        return isinstance(value, dict) and all(conforms(item, arguments[1]) for item in value.values())
    if origin:
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    return isinstance(value, int | float if kind is float else kind)
