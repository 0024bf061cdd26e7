"""A Ray actor beside the command. Nodes read their orders' files from it, and write their results to it."""

from collections import deque
from pathlib import Path

from trtmatrix.fleet.tracker import inside

CHUNK_BYTES = 8 << 20


class FileExchange:
    """Files travel in chunks, so their size does not matter to any process's memory."""

    def __init__(self, files: dict[str, str], incoming: str) -> None:
        self._files, self._incoming = files, Path(incoming)
        self._news: deque[str] = deque(maxlen=1000)

    def read(self, content: str, offset: int) -> bytes:
        with Path(self._files[content]).open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)

    def append(self, attempt: int, relative: str, mode: int, data: bytes) -> None:
        path = self._incoming / f"{attempt:d}" / inside(relative)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o777 if mode & 0o100 else 0o666)
        with path.open("ab") as file:
            file.write(data)

    def say(self, text: str) -> None:
        self._news.append(text)

    def news(self) -> list[str]:
        return [self._news.popleft() for _ in range(len(self._news))]
