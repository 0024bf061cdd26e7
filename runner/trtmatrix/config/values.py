"""The ways in which people type a value.

Text comes from matrix.yaml. A number comes from Python or from a stored run, and is already in its unit.
"""

import math
import re
import shlex
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetPydanticSchema,
    NonNegativeFloat,
    PositiveInt,
    WithJsonSchema,
)

from trtmatrix.config import releases
from trtmatrix.config.section import suggest

MAX_ELEMENTS = 2**31 - 1

T = TypeVar("T")  # pydantic would publish a `type` statement as a definition in the schema.

NUMBER = r"(\d+\.?\d*|\.\d+)"
_SECONDS = {
    "ms": 0.001,
    "s": 1,
    "sec": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hour": 3600,
}
OFF = ("off", "false", "no", "none")


def typed(parse: Callable[[str], object]) -> BeforeValidator:
    return BeforeValidator(lambda value: parse(value.strip()) if isinstance(value, str) else value)


def accepts(*kinds: str) -> WithJsonSchema:
    """Tells the JSON Schema what may be typed."""
    return WithJsonSchema({"type": list(kinds)})


def any_case(literal: object) -> BeforeValidator:
    choices = get_args(literal)

    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"Unknown value `{text}`. {suggest(text, choices)}")
        return text.lower()

    return typed(parse)


def _share(text: str) -> float | str:
    percent = re.fullmatch(rf"\+?{NUMBER}\s*%", text)
    return float(f"{percent[1]}e-2") if percent else text


def _plain_share(text: str) -> float | str:
    """`0.02` is a fraction. From 1 up, a fraction would allow anything, so a percentage may be meant."""
    try:
        number = float(text)
    except ValueError:
        return _share(text)
    if 1 <= number < math.inf:
        raise ValueError(
            f"A bare `{text}` is ambiguous. Write `{number:g}%` or `{number * 100:g}%`, whichever you mean."
        )
    return text


def _quotient(text: str) -> float | str:
    found = re.fullmatch(rf"{NUMBER}\s*/\s*{NUMBER}", text)
    return float(found[1]) / float(found[2]) if found and float(found[2]) else text


def seconds(text: str) -> float:
    if text.lower() in OFF:
        return 0
    part = rf"{NUMBER}\s*({'|'.join(sorted(_SECONDS, key=len, reverse=True))})s?\s*"
    if len(text) < 30 and re.fullmatch(f"(?:{part})+", text.lower()):
        return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text.lower()))
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"`{text}` is no duration. Write it like `90s`, `2m` or `1h30m`.") from None


def size_in_bytes(text: str) -> int:
    """GB is decimal; GiB is binary, and so is G, as in Docker and trtexec."""
    found = re.fullmatch(rf"{NUMBER}\s*(?:([kmgt])(i?b?)|b)", text.lower())
    if not found:
        raise ValueError(f"`{text}` is no size. Write it with a unit, like `512MiB` or `4GiB`.")
    power = "kmgt".index(found[2]) + 1 if found[2] else 0
    return int(Fraction(found[1]) * (1000 if found[3] == "b" else 1024) ** power)


def _docker_size(text: str) -> str:
    return text.lower() if re.fullmatch(r"\d+[bkmg]", text.lower()) else f"{size_in_bytes(text)}b"


def _axes(text: str) -> list[str]:
    return re.split(r"\s*[x×,]\s*|\s+", text.lower().strip("()").rstrip(","))


def _within_limit(axes: tuple[int | None, ...]) -> tuple[int | None, ...]:
    if len(axes) > 32 or math.prod(filter(None, axes)) > MAX_ELEMENTS:
        raise ValueError(f"The shape passes the limit of {MAX_ELEMENTS:,} elements and 32 axes.")
    return axes


def _name(text: str) -> str:
    if not text.strip() or len(text) > 200 or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("A name has 1 to 200 characters, on one line.")
    return text


def _release(text: str) -> str:
    release = text.lower().removeprefix("v").removesuffix(".x").removesuffix(".*")
    if release == "latest":
        return release
    if not re.fullmatch(r"\d+(\.\d+){0,3}", release):
        raise ValueError(f"`{text}` is no TensorRT release. Write it like `10`, `10.13` or `latest`.")
    if re.fullmatch(r"2\d\.\d\d", release):
        raise ValueError(f"`{text}` is an NGC tag. Write `image: nvcr.io/nvidia/tensorrt:{release}-py3`.")
    if releases.is_too_old(release):
        raise ValueError(f"TensorRT {release} is too old. {releases.TOO_OLD}")
    return release


def _image(text: str) -> str:
    if "://" in text or not re.fullmatch(r"\w[\w.:/@\[\]-]*", text, re.ASCII):
        raise ValueError(f"`{text}` is no image name. Write it like `nvcr.io/nvidia/tensorrt:25.08-py3`.")
    return text


def _variable(name: str) -> str:
    if not name or "=" in name:
        raise ValueError("Write each variable as `NAME: value`.")
    return name


def _command(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ValueError(f"{error}. Close it, or give the command as a list.") from None
    if operators := {"|", "||", "&&", ">", ">>", "<"}.intersection(words):
        raise ValueError(
            f"No shell runs this, so `{min(operators)}` would not work. Write `[sh, -c, '...']`."
        )
    return words


def _distinct[Item](items: tuple[Item, ...]) -> tuple[Item, ...]:
    if not items:
        raise ValueError("The list is empty. Name at least one, or remove it.")
    return tuple(dict.fromkeys(items))


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _or_one(core: Any, handler: Any) -> Any:
    schema = handler(core)
    return {"anyOf": [schema, schema["items"]]}


Many = Annotated[tuple[T, ...], BeforeValidator(_listed), GetPydanticSchema(None, _or_one)]
OrText = GetPydanticSchema(None, lambda core, handler: {"anyOf": [handler(core), {"type": "string"}]})
Words = typed(lambda text: re.split(r"[\s,]+", text))
Distinct = AfterValidator(_distinct)
Command = typed(_command)

Text = Annotated[str, Field(min_length=1), accepts("string", "number", "boolean")]
Argument = Annotated[str, accepts("string", "number", "boolean")]
Name = Annotated[str, AfterValidator(_name), accepts("string", "number", "boolean")]
Release = Annotated[str, typed(_release), accepts("string", "number")]
Image = Annotated[str, typed(_image)]
Variable = Annotated[str, AfterValidator(_variable)]
Share = Annotated[NonNegativeFloat, typed(_plain_share), accepts("number", "string")]
Portion = Annotated[float, Field(ge=0, le=1), typed(_plain_share), accepts("number", "string")]
Factor = Annotated[float, Field(gt=0), typed(_quotient), accepts("number", "string")]
Seconds = Annotated[NonNegativeFloat, typed(seconds), accepts("number", "string", "boolean")]
PositiveSeconds = Annotated[float, Field(gt=0), typed(seconds), accepts("number", "string")]
Size = Annotated[PositiveInt, typed(size_in_bytes), accepts("string")]
DockerSize = Annotated[str, typed(_docker_size)]
Axes = Annotated[
    tuple[T, ...],
    AfterValidator(_within_limit),
    typed(_axes),
    WithJsonSchema(
        {
            "type": ["array", "string", "integer"],
            "items": {"anyOf": [{"type": "integer", "minimum": 0}, {"const": "any"}]},
        }
    ),
]
