"""The loaded library, its log and its plugins."""

from __future__ import annotations

import ctypes
import sys
import threading
from collections import deque
from contextlib import contextmanager
from functools import lru_cache
from typing import Callable, Iterator

import tensorrt as trt  # type: ignore[import-not-found, unused-ignore]

from ...backend import UnavailableError
from ..gpu import host_in_words
from .release import Release

__all__ = ["failure", "load_plugins", "log", "log_read_by", "logged_errors", "not_started", "release", "trt"]

release = Release.of(trt.__name__, trt.__version__)

_ERROR = int(trt.ILogger.Severity.ERROR)
_WARNING = int(trt.ILogger.Severity.WARNING)
_ERRORS_QUOTED = 5


class _Log(trt.ILogger):  # type: ignore[misc, unused-ignore]
    """TensorRT reports most failures only here, and has one logger for the whole process."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self._listeners: dict[int, list[str]] = {}
        self.warnings: deque[str] = deque(maxlen=_ERRORS_QUOTED)
        self._reader: Callable[[str], None] | None = None

    def log(self, severity: trt.ILogger.Severity, message: str) -> None:
        if self._reader:
            self._reader(message)
        level = int(severity)
        if level <= _WARNING:
            sys.stderr.write(f"[TensorRT] {severity.name}: {message}\n")
            self.warnings.append(message.strip())
        if level <= _ERROR:
            # An error from one of TensorRT's own threads may belong to any of ours.
            of_thread = self._listeners.get(threading.get_ident())
            for errors in list(self._listeners.values()) if of_thread is None else [of_thread]:
                errors.append(message.strip())

    @contextmanager
    def _read_by(self, reader: Callable[[str], None]) -> Iterator[None]:
        self._reader = reader
        try:
            yield
        finally:
            self._reader = None

    @contextmanager
    def _errors(self) -> Iterator[list[str]]:
        thread = threading.get_ident()
        outer = self._listeners.get(thread)
        self._listeners[thread] = []
        try:
            yield self._listeners[thread]
        finally:
            del self._listeners[thread]
            if outer is not None:
                self._listeners[thread] = outer


log = _Log()
logged_errors = log._errors
"""A context whose list collects the errors that this thread causes."""
log_read_by = log._read_by
"""A context in which a function gets the messages of every severity."""


def failure(what: str, errors: list[str]) -> str:
    """The first errors name the cause; the rest follow from it, and are in the worker's log."""
    return f"{what}: {'; '.join(list(dict.fromkeys(errors))[:_ERRORS_QUOTED]) or 'TensorRT logged no reason'}"


def not_started(what: str) -> UnavailableError:
    """No model is involved yet, so the host is at fault. TensorRT 8.6 gives the reason only as a warning."""
    return UnavailableError(failure(f"{what} on {host_in_words()}", list(log.warnings)))


@lru_cache(maxsize=None)
def load_plugins(libraries: tuple[str, ...]) -> list[ctypes.CDLL]:
    """NVIDIA's own plugins, then the user's."""
    trt.init_libnvinfer_plugins(log, "")
    loaded = []
    for library in libraries:
        try:
            loaded.append(ctypes.CDLL(library))
        except OSError as error:
            raise RuntimeError(f"the plugin library {library} does not load: {error}") from error
        # Most libraries register their plugins as they load. These wait to be asked.
        asks = hasattr(loaded[-1], "getCreators") or hasattr(loaded[-1], "getPluginCreators")
        if release.plugin_loader and asks:
            registry: trt.IPluginRegistry = trt.get_plugin_registry()
            registry.load_library(library)
    return loaded
