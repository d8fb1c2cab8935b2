"""The blocking classes."""

import contextlib
import queue
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Self, Unpack

from . import _wire
from ._operations import MAX_FILE, Operation, ProcessBase, SandboxBase, Session, T
from ._types import Chunk, CommandOptions, FileInfo, Result, SandboxOptions, StrPath


def _run(operation: Operation[T]) -> T:
    woken: queue.SimpleQueue[None] = queue.SimpleQueue()
    waker = partial(woken.put, None)
    with contextlib.closing(operation):
        while True:
            try:
                call, ready = next(operation)
            except StopIteration as end:
                result: T = end.value
                return result
            call.wakers.add(waker)
            try:
                while not ready():
                    woken.get()
            finally:
                call.wakers.discard(waker)


class Process(ProcessBase):
    """A command that has started. Like one on a pipe, it pauses while 1 MiB of its output is unread."""

    def output(self) -> Iterator[Chunk]:
        """Yield the output as it comes, until the command ends."""
        while chunk := _run(self._command.next_chunk()):
            yield chunk

    def write(self, data: str | bytes) -> None:
        _run(self._command.write(data))

    def signal(self, signal: int, *, group: bool = False) -> None:
        _run(self._command.control("signal", signal=signal, group=group))

    def resize(self, rows: int, columns: int) -> None:
        _run(self._command.control("resize", rows=rows, columns=columns))

    def wait(self) -> Result:
        """Wait for the end. The result has the output that output() has not yielded."""
        return _run(self._command.wait())


class Files:
    """The sandbox's files, with the rights of a command. A relative path starts at the workspace."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def read(self, path: StrPath, *, max_size: int = MAX_FILE) -> str:
        return self.read_bytes(path, max_size=max_size).decode()

    def read_bytes(self, path: StrPath, *, max_size: int = MAX_FILE) -> bytes:
        return _run(self._session.read(path, max_size))

    def write(self, path: StrPath, content: str | bytes, *, mode: int = 0o666) -> None:
        """Replace a file's content, and create the directories above it."""
        _run(self._session.write(path, content, mode))

    def stat(self, path: StrPath) -> FileInfo:
        return _run(self._session.entries("stat", path))[0]

    def list(self, path: StrPath = ".") -> list[FileInfo]:
        return _run(self._session.entries("list", path))

    def mkdir(self, path: StrPath) -> None:
        """Create a directory and those above it, unless it exists."""
        _run(self._session.file_call("mkdir", path))

    def remove(self, path: StrPath, *, recursive: bool = False) -> None:
        _run(self._session.file_call("remove", path, recursive=recursive))

    def rename(self, path: StrPath, to: StrPath) -> None:
        _run(self._session.file_call("rename", path, to=_wire.encode_text(to)))


class Sandbox(SandboxBase):
    """One sandbox for many commands. It ends with close(), or with this process. Threads can share it."""

    def __init__(self, policy: StrPath, **options: Unpack[SandboxOptions]) -> None:
        self._opened = Session(_wire.command_line(policy, options))
        _run(self._opened.open())
        self.files = Files(self._opened)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def exec(
        self, args: Sequence[StrPath], *, input: str | bytes | None = None, **options: Unpack[CommandOptions]
    ) -> Result:
        """Run a command to its end. A failing status is a result, and a refused start raises StartError."""
        return _run(self._session.exec(args, input, options))

    def spawn(self, args: Sequence[StrPath], *, stdin: bool = False, **options: Unpack[CommandOptions]) -> Process:
        """Start a command. A command with a terminal always has input."""
        return Process(_run(self._session.spawn(args, stdin or bool(options.get("terminal")), options)))

    def port(self, port: int) -> int:
        """Return the port on the host's loopback that reaches a port of network.listen."""
        return _run(self._session.port(port))

    def close(self) -> Result | None:
        """End every command, and wait until nothing is left. There is no result if sbxc was killed."""
        return _run(self._session.close())
