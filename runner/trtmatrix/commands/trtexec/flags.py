"""Finds trtexec's flags in text that was pasted from a script or a log."""

import os
import re
import shlex
from itertools import takewhile

from trtmatrix.core.errors import InputError

Flags = list[tuple[str, str]]

_TYPESET = str.maketrans("“”\u2018\u2019\xa0", "\"\"'' ", "\r") | dict.fromkeys(map(ord, "–—"), "--")
_PROGRAM = re.compile(r"""trtexec(?:\.exe)?[}"']*(?=[\s\\]+["']?[-$])""", re.IGNORECASE)
_SYNONYMS = {
    "--vc": "--versionCompatible",
    "--plugins": "--staticPlugins",
    "--dynamicPlugins": "--staticPlugins",
}


def flags_of(text: str) -> Flags:
    text = re.sub(r"(?m)^\s*#.*\n", "", text.translate(_TYPESET))
    *before, text = _PROGRAM.split(re.sub(r"[\\^`] *\n", " ", text))
    if len(before) > 1:
        raise InputError("--trtexec holds several commands. Give one.")
    # The command ends at a redirection, a comment, or a line that starts another.
    text = re.split(r"\s(?:[\d&]?>|#)|\n(?!\s*[-$])", os.path.expandvars(text).strip())[0]
    lexer = shlex.shlex(re.sub(r"\\(?=\w)", "/", text), posix=True, punctuation_chars="|&;")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = [word.strip() for word in takewhile(lambda word: not word or word.strip("|&;"), lexer)]
    except ValueError as error:
        raise InputError(f"--trtexec: {error}.") from None
    flags: Flags = []
    for word in filter(None, words):
        flag, _, value = word.partition("=")
        if flag.startswith("-"):
            flags.append((_SYNONYMS.get(flag, flag), value))
        elif flags and not flags[-1][1] and not word.startswith("$"):
            flags[-1] = flags[-1][0], word
        else:
            raise InputError(
                f"--trtexec: `{word}` is no flag. If it is a variable, export it or write it out."
            )
    return flags


def pairs(text: str) -> dict[str, str]:
    """`a:1,'b:0':2` as a mapping."""
    parts = (part.replace("'", "").rpartition(":") for part in text.split(",") if part)
    return {name: value for name, _, value in parts}
