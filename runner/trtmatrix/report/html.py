"""Renders the templates that extend base.html: one file each, with no outside requests."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from trtmatrix.core import gates, words
from trtmatrix.report import charts
from trtmatrix.report.links import command

_TEMPLATES = Path(__file__).parent / "templates"


def render(template: str, **context: object) -> str:
    """`template` is relative to report/templates or to report/, such as "history/index.html"."""
    return words.printable(_environment().get_template(template).render(context))


def macros(template: str) -> Any:
    """A template's macros, as functions that return markup."""
    return _environment().get_template(template).module


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_TEMPLATES, _TEMPLATES.parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # Constant folding costs more to compile than it saves.
    )
    script = (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    environment.globals.update(
        words=words,
        gates=gates,
        charts=charts,
        style=Markup((_TEMPLATES / "page.css").read_text(encoding="utf-8")),
        command=command,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return environment
