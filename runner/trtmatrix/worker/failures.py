"""Puts an error into words that can travel, whatever bytes a runtime put in it."""

from __future__ import annotations

import errno
import json


def is_disk_full(error: BaseException) -> bool:
    # NumPy reports it as a short write, without an error number.
    return isinstance(error, OSError) and (
        error.errno in (errno.ENOSPC, errno.EDQUOT) or (not error.errno and " requested and " in str(error))
    )


def message_of(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):  # What a binding raises in place of an error that is not UTF-8.
        return f"{error.object[:4096].decode(errors='backslashreplace')} ({error})"
    return str(error) or repr(error)


def to_json(value: object) -> bytes:
    """Undecodable bytes, which Python keeps as lone surrogates, become question marks."""
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")
