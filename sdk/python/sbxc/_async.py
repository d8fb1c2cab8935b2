"""The asyncio classes, whose methods mean the same as the blocking ones."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Self, Unpack

from . import _wire
from ._operations import MAX_FILE, Operation, ProcessBase, SandboxBase, Session, T
from ._types import Chunk, CommandOptions, FileInfo, Result, SandboxOptions, StrPath


async def _run(operation: Operation[T]) -> T:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def waker() -> None:
        # The loop may have been closed since.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(woken.set)

    with contextlib.closing(operation):
        while True:
            try:
                call, ready = next(operation)
            except StopIteration as end:
                result: T = end.value
                return result
            call.wakers.add(waker)
            try:
                # A flood of output is always ready, and must not starve the other tasks.
                await asyncio.sleep(0)
                while not ready():
                    await woken.wait()
                    woken.clear()
            finally:
                call.wakers.discard(waker)


class AsyncProcess(ProcessBase):
    """See Process. Cancelling wait() leaves the command running."""

    async def output(self) -> AsyncIterator[Chunk]:
        while chunk := await _run(self._command.next_chunk()):
            yield chunk

    async def write(self, data: str | bytes) -> None:
        await _run(self._command.write(data))

    async def signal(self, signal: int, *, group: bool = False) -> None:
        await _run(self._command.control("signal", signal=signal, group=group))

    async def resize(self, rows: int, columns: int) -> None:
        await _run(self._command.control("resize", rows=rows, columns=columns))

    async def wait(self) -> Result:
        return await _run(self._command.wait())


class AsyncFiles:
    """See Files."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def read(self, path: StrPath, *, max_size: int = MAX_FILE) -> str:
        return (await self.read_bytes(path, max_size=max_size)).decode()

    async def read_bytes(self, path: StrPath, *, max_size: int = MAX_FILE) -> bytes:
        return await _run(self._session.read(path, max_size))

    async def write(self, path: StrPath, content: str | bytes, *, mode: int = 0o666) -> None:
        await _run(self._session.write(path, content, mode))

    async def stat(self, path: StrPath) -> FileInfo:
        return (await _run(self._session.entries("stat", path)))[0]

    async def list(self, path: StrPath = ".") -> list[FileInfo]:
        return await _run(self._session.entries("list", path))

    async def mkdir(self, path: StrPath) -> None:
        await _run(self._session.file_call("mkdir", path))

    async def remove(self, path: StrPath, *, recursive: bool = False) -> None:
        await _run(self._session.file_call("remove", path, recursive=recursive))

    async def rename(self, path: StrPath, to: StrPath) -> None:
        await _run(self._session.file_call("rename", path, to=_wire.encode_text(to)))


class AsyncSandbox(SandboxBase):
    """See Sandbox. It starts with `async with` or open(). Cancelling exec() ends the command."""

    def __init__(self, policy: StrPath, **options: Unpack[SandboxOptions]) -> None:
        self._command_line = _wire.command_line(policy, options)

    async def open(self) -> Self:
        if self._opened is None:
            session = Session(self._command_line)
            await _run(session.open())
            self._opened = session
        return self

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def files(self) -> AsyncFiles:
        return AsyncFiles(self._session)

    async def exec(
        self, args: Sequence[StrPath], *, input: str | bytes | None = None, **options: Unpack[CommandOptions]
    ) -> Result:
        return await _run(self._session.exec(args, input, options))

    async def spawn(
        self, args: Sequence[StrPath], *, stdin: bool = False, **options: Unpack[CommandOptions]
    ) -> AsyncProcess:
        return AsyncProcess(await _run(self._session.spawn(args, stdin or bool(options.get("terminal")), options)))

    async def port(self, port: int) -> int:
        return await _run(self._session.port(port))

    async def close(self) -> Result | None:
        return await _run(self._session.close())
