"""Keeps credentials out of messages and reports."""

import json
import re
from collections.abc import Mapping

from trtmatrix.core.variables import exposed_in

# The second form is a password with a slash in it, as base64 gives. Digits there would be a port.
_URL_LOGIN = re.compile(r"(?<=://)([^/\s]*@|[^/\s:\[]+:(?!\d+/)[^\s@]*@)")
_URL_QUERY = re.compile(r"(://[^\s?]*)\?[^\s`'\")]*")
_URL_PATH = re.compile(r"""(?<!git\+)(https?://[^/\s]+/)([^\s`'"),]+)""")
_ARCHIVES = (".whl", ".tar.gz", ".zip")
_SHORTEST_SECRET = 4
_PUBLIC = ("KERAS_BACKEND",)  # Its value is a word that TensorFlow's errors are full of.
_TAIL_LINES = 20
TAIL_BYTES = 1 << 16


def without_credentials(text: str) -> str:
    return _URL_QUERY.sub(r"\1", _URL_LOGIN.sub("", text))


def without_url_paths(text: str) -> str:
    """Private indexes and webhooks keep their secret in the path. Only a package's file name is left."""

    def shortened(url: re.Match[str]) -> str:
        name = url[2].rpartition("/")[2].partition("#")[0]
        return f"{url[1]}...{f'/{name}' if name.endswith(_ARCHIVES) else ''}"

    return _URL_PATH.sub(shortened, without_credentials(text))


def without_values(text: str, env: Mapping[str, str]) -> str:
    """Shows `$NAME` where the value of one of `env`, or a secret of the shell's, stood."""
    names = {
        spelling: name
        for name, value in [*exposed_in(text).items(), *env.items()]
        if len(value) >= _SHORTEST_SECRET and name not in _PUBLIC
        for spelling in (value, repr(value)[1:-1], json.dumps(value)[1:-1])  # Errors and logs escape some.
        if spelling in text
    }
    if names:
        longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        text = re.sub(longest_first, lambda match: f"${names[match[0]]}", text)
    return without_credentials(text)


def with_output(cause: str, output: bytes, env: Mapping[str, str]) -> str:
    """Why a process ended, followed by the last that it wrote."""
    lines = without_values(output.decode(errors="replace"), env).strip().splitlines()
    return "\n".join([cause, *lines[-_TAIL_LINES:]])
