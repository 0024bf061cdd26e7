"""Hands the user's pip settings to uv, which does not read them.

The Makefile runs this file before anything is installed, on the system's Python:
`python -I indexes.py COMMAND...` runs the command with those settings.
"""

from __future__ import annotations

import configparser
import os
import sys
from pathlib import Path

_INDEXES = {"index-url": "UV_INDEX_URL", "extra-index-url": "UV_EXTRA_INDEX_URL"}
_OTHERS = {
    "find-links": "UV_FIND_LINKS",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "trusted-host": "UV_INSECURE_HOST",
    "proxy": "ALL_PROXY",
}


def uv_variables() -> dict[str, str]:
    """This process's variables, with pip's settings wherever uv has none of its own."""
    pip = _pip_settings()
    names = _OTHERS if _uv_has_an_index() else {**_INDEXES, **_OTHERS}
    variables = {variable: " ".join(pip[name].split()) for name, variable in names.items() if pip.get(name)}
    if "UV_FIND_LINKS" in variables:
        # pip passes over a folder that is not there, and uv stops at it.
        places = [place for place in pip["find-links"].split() if "://" in place or Path(place).exists()]
        variables["UV_FIND_LINKS"] = ",".join(places)
    if "UV_EXTRA_INDEX_URL" in variables:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # How pip chooses among several indexes.
    if pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        variables["UV_OFFLINE"] = "1"
    return {**{name: value for name, value in variables.items() if value}, **os.environ}


def _config_folders() -> list[Path]:
    """From the weakest to the strongest."""
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return [*map(Path, shared), Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")]


def _pip_settings() -> dict[str, str]:
    *shared, personal = (folder / "pip/pip.conf" for folder in _config_folders())
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    files = [
        *shared,
        "/etc/pip.conf",
        Path.home() / ".pip/pip.conf",
        personal,
        Path(sys.prefix, "pip.conf"),
        chosen,
    ]
    parser = configparser.RawConfigParser(strict=False)
    parser.read([] if chosen == os.devnull else map(str, files), encoding="utf-8-sig")
    pairs = [pair for section in ("global", "install") if section in parser for pair in parser.items(section)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs}


def _uv_has_an_index() -> bool:
    files = [folder / "uv/uv.toml" for folder in [Path("/etc"), *_config_folders()]]
    files.append(Path(os.environ.get("UV_CONFIG_FILE", "")))
    in_a_file = any(file.is_file() and b"index" in file.read_bytes() for file in files)
    return in_a_file or any(map(os.environ.get, ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL")))


if __name__ == "__main__":
    os.execvpe(sys.argv[1], sys.argv[1:], uv_variables())
