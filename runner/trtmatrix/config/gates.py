"""The `gates:` of matrix.yaml. A share or factor is against the baseline; a unit makes a budget."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, NonNegativeFloat, PositiveFloat, WithJsonSchema, WrapValidator

from trtmatrix.config import values
from trtmatrix.config.section import Overrides
from trtmatrix.core.results import GateName

WIDE: Final = "wide"
WIDE_SHARE, WIDE_BYTES = 0.5, 256 << 20
"""Memory that is not gated fails only beyond both."""


class Budget(BaseModel, frozen=True, allow_inf_nan=False):
    amount: PositiveFloat
    """In milliseconds, inferences a second, bytes, joules or seconds."""


Limit = NonNegativeFloat | Budget | Literal["wide"] | None


def _limit(example: str, amount: Callable[[str], float], *, is_floor: bool = False) -> WrapValidator:
    advice = f"Write a share such as `5%`, a factor such as `2x`, a budget such as `{example}`, or `off`."

    def parse(typed: str) -> Limit:
        text = typed.lower().removeprefix("-" if is_floor else "+")
        if text in values.OFF:
            return None
        number, unit = (
            found.groups() if (found := re.fullmatch(rf"{values.NUMBER}\s*(.*)", text)) else ("", "")
        )
        if not number or len(number) > 20:
            raise ValueError(f"`{typed}` is no allowance. {advice}")
        if not unit and (size := float(number)):
            other = f"`{size * 100:g}%`, whichever you mean" if size < 1 else "`off`"
            raise ValueError(f"A bare `{typed}` is ambiguous. Write `{typed}%` or {other}, or give a unit.")
        if unit in ("", "%"):
            share = float(f"{number}e-2")
        elif unit in ("x", "×"):
            factor = float(number)
            share = 1 - min(factor, 1 / (factor or 1)) if is_floor else factor - 1
        elif text != typed.lower():
            raise ValueError(f"`{typed}` reads as a change, but a value with a unit is a total. {advice}")
        else:
            try:
                return Budget(amount=amount(text))
            except ValueError, KeyError:
                raise ValueError(f"`{typed}` is no limit for this gate. {advice}") from None
        if share < 0 or (is_floor and share >= 1):
            raise ValueError(
                f"`{typed}` allows {'less than no change' if share < 0 else 'anything'}. {advice}"
            )
        return round(share, 15) if unit != "%" else share

    def read(value: Any, stored: Callable[[Any], Limit], info: Any) -> Limit:
        if isinstance(value, str):
            return parse(value.strip())
        if info.context:  # From a file, where every single value is text.
            raise ValueError(advice)
        return stored(value)

    return WrapValidator(read)


def _in(units: dict[str, float]) -> Callable[[str], float]:
    def amount(text: str) -> float:
        number, unit = re.split(r"\s*(?=[^\d.\s])", text, maxsplit=1)
        return float(number) * units[re.sub("[µμ]", "u", unit).replace(" ", "")]

    return amount


_Typed = Annotated[Limit, WithJsonSchema({"anyOf": [{"type": "string"}, {"enum": [False, 0]}]})]
_Time = Annotated[_Typed, _limit("2ms", _in({"us": 1e-3, "ms": 1, "s": 1e3}))]
_RATES = _in(dict.fromkeys(("/s", "/sec", "qps", "fps"), 1))


class Gates(Overrides):
    """Each is a share (`5%`) or factor (`2x`) of the baseline's, a budget with a unit, or `off`."""

    latency: _Time = 0.05
    p99: _Time = None
    throughput: Annotated[_Typed, _limit("500/s", _RATES, is_floor=True)] = None
    memory: Annotated[_Typed, _limit("2GiB", values.size_in_bytes)] = WIDE
    energy: Annotated[_Typed, _limit("50mJ", _in({"uj": 1e-6, "mj": 1e-3, "j": 1}))] = None
    build_time: Annotated[_Typed, _limit("10min", values.seconds)] = None

    @property
    def limits(self) -> dict[GateName, float | Budget]:
        """Of the gates that are set."""
        return {name: limit for name, limit in self if limit not in (None, WIDE)}  # type: ignore[misc]
