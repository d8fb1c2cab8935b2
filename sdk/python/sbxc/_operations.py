"""Each operation is a generator that yields what it waits for. The modules _sync and _async do the waiting."""

import base64
import codecs
import contextlib
import errno
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from . import _wire
from ._connection import Call, Connection
from ._errors import SandboxError, SessionEndedError, StartError
from ._types import Chunk, CommandOptions, FileInfo, Result, Stream, StrPath

T = TypeVar("T")
Operation = Generator[tuple[Call, Callable[[], object]], None, T]

MAX_OUTPUT = 64 << 20
MAX_FILE = 1 << 30
_STREAMS: tuple[Stream, ...] = ("stdout", "stderr")


def _response(call: Call) -> Operation[Any]:
    yield call, lambda: call.done
    return call.outcome()


class Transfer:
    """The streams of a command or a file call."""

    def __init__(self, connection: Connection, call: Call, limit: int) -> None:
        self.connection = connection
        self.call = call
        self.limit = limit
        self.kept = {stream: bytearray() for stream in _STREAMS}
        self.truncated = False

    def take(self) -> tuple[Stream, bytes] | None:
        try:
            stream, data = self.call.output.popleft()
        except IndexError:
            return None
        if not self.call.done:
            self.notify("ack", bytes=len(data))
        return stream, data

    def keep(self) -> None:
        while chunk := self.take():
            kept, data = self.kept[chunk[0]], chunk[1]
            self.truncated |= len(kept) + len(data) > self.limit
            kept += data[: self.limit - len(kept)]

    def keep_until(self, ready: Callable[[], object]) -> Operation[None]:
        while not ready():
            yield self.call, lambda: ready() or self.call.output
            self.keep()
        self.keep()

    def notify(self, method: str, **params: object) -> None:
        self.connection.notify(method, {"call": self.call.id, **params})

    def send(self, data: bytes, keep: bool) -> Operation[bool]:
        """Return whether all was read. With keep, take output meanwhile, or a command that echoes would block."""
        for start in range(0, len(data), _wire.MAX_CHUNK):
            encoded = base64.b64encode(data[start : start + _wire.MAX_CHUNK]).decode()
            sent = self.connection.request("input", {"call": self.call.id, "data": encoded}, self.call.wakers)

            def answered(sent: Call = sent) -> bool:
                return sent.done

            if keep:
                yield from self.keep_until(answered)
            else:
                yield sent, answered
            if sent.error:
                return False
        return True

    def send_all(self, data: bytes) -> Operation[None]:
        if (yield from self.send(data, keep=True)):
            self.notify("input", eof=True)

    @contextlib.contextmanager
    def killed_if_abandoned(self) -> Iterator[None]:
        """End the call if its caller is interrupted or cancelled."""
        try:
            yield
        finally:
            if not self.call.done:
                self.notify("kill")


class Command(Transfer):
    def __init__(self, connection: Connection, args: Sequence[StrPath], stdin: bool, options: CommandOptions) -> None:
        call = connection.request("exec", _wire.exec_params(args, stdin, options))
        super().__init__(connection, call, options.get("max_output", MAX_OUTPUT))
        self.has_stdin = stdin
        self._decoders: dict[Stream, codecs.IncrementalDecoder] = {}

    def next_chunk(self) -> Operation[Chunk | None]:
        while True:
            yield self.call, lambda: self.call.done or self.call.output
            done = self.call.done
            if chunk := self.take():
                stream, data = chunk
                if stream not in self._decoders:
                    self._decoders[stream] = codecs.getincrementaldecoder("utf-8")("replace")
                return Chunk(stream, data, self._decoders[stream].decode(data))
            if done:
                self.call.outcome()
                return None

    def write(self, data: str | bytes) -> Operation[None]:
        if not self.has_stdin:
            raise ValueError("the command has no input to write to; spawn it with stdin=True")
        if not (yield from self.send(_wire.to_bytes(data), keep=False)):
            raise BrokenPipeError(errno.EPIPE, "the command no longer reads its input")

    def control(self, method: str, **params: object) -> Operation[None]:
        # A command that is over needs no signal.
        with contextlib.suppress(SandboxError):
            yield from _response(self.connection.request(method, {"call": self.call.id, **params}))

    def wait(self) -> Operation[Result]:
        yield from self.keep_until(lambda: self.call.done)
        return _wire.result(self.call.outcome(), bytes(self.kept["stdout"]), bytes(self.kept["stderr"]), self.truncated)


class Session:
    def __init__(self, command_line: list[str]) -> None:
        self.connection = Connection(command_line)
        self.info: Any = None

    def open(self) -> Operation[None]:
        try:
            self.info = yield from _response(self.connection.request("hello", {"version": _wire.VERSION}))
        except SandboxError as error:
            raise StartError(str(error)) from None
        finally:
            if self.info is None:
                self.connection.hang_up()

    def close(self) -> Operation[Result | None]:
        connection = self.connection
        if connection.forked:
            return None
        with contextlib.suppress(SessionEndedError):
            yield from _response(connection.request("close", {}))
        yield from _response(connection.exited)
        return _wire.result(connection.session_result) if connection.session_result else None

    def exec(self, args: Sequence[StrPath], input: str | bytes | None, options: CommandOptions) -> Operation[Result]:
        command = Command(self.connection, args, input is not None, options)
        with command.killed_if_abandoned():
            if input is not None:
                yield from command.send_all(_wire.to_bytes(input))
            return (yield from command.wait())

    def spawn(self, args: Sequence[StrPath], stdin: bool, options: CommandOptions) -> Operation[Command]:
        command = Command(self.connection, args, stdin, options)
        call = command.call
        # Under a policy that checks all of the input, the command starts only after the caller has closed that.
        if not (stdin and self.info["checks_input"]):
            try:
                yield call, lambda: call.run_id or call.done
            except BaseException:
                command.notify("kill")
                raise
            if call.run_id is None:
                call.outcome()
        return command

    def port(self, port: int) -> Operation[int]:
        address = yield from _response(self.connection.request("port", {"port": port}))
        return int(address["port"])

    def _begin_file(self, operation: str, path: StrPath, params: Mapping[str, object], limit: int = 0) -> Transfer:
        params = {"path": _wire.encode_text(path), **params}
        call = self.connection.request(f"files.{operation}", params, path=os.fspath(path))
        return Transfer(self.connection, call, limit)

    def file_call(self, operation: str, path: StrPath, **params: object) -> Operation[Any]:
        transfer = self._begin_file(operation, path, params)
        with transfer.killed_if_abandoned():
            return (yield from _response(transfer.call))

    def read(self, path: StrPath, max_size: int) -> Operation[bytes]:
        transfer = self._begin_file("read", path, {}, max_size)
        with transfer.killed_if_abandoned():
            yield from transfer.keep_until(lambda: transfer.call.done or transfer.truncated)
        if transfer.truncated:
            raise OSError(errno.EFBIG, f"the file is longer than max_size ({max_size} bytes)", os.fspath(path))
        transfer.call.outcome()
        return bytes(transfer.kept["stdout"])

    def write(self, path: StrPath, content: str | bytes, mode: int) -> Operation[None]:
        # The call empties the file, so content that cannot be sent must fail before it.
        data = bytes(memoryview(_wire.to_bytes(content)))
        transfer = self._begin_file("write", path, {"mode": mode})
        with transfer.killed_if_abandoned():
            yield from transfer.send_all(data)
            yield from _response(transfer.call)

    def entries(self, operation: str, path: StrPath) -> Operation[list[FileInfo]]:
        result = yield from self.file_call(operation, path)
        return [_wire.file_info(entry) for entry in result.get("entries", ())]


class SandboxBase:
    """What Sandbox and AsyncSandbox can answer without waiting."""

    _opened: Session | None = None

    @property
    def _session(self) -> Session:
        if self._opened is None:
            raise SandboxError("the sandbox is not open; use `async with`, or await its open()")
        return self._opened

    @property
    def id(self) -> str:
        """The session's id in the audit log."""
        return str(self._session.info["session"])

    @property
    def workspace(self) -> str:
        """The real path of the workspace, which is the same in the sandbox."""
        return _wire.decode_text(self._session.info["workspace"])

    @property
    def pid(self) -> int:
        """The id of the `sbxc session` process."""
        return int(self._session.info["pid"])


class ProcessBase:
    """What Process and AsyncProcess can do without waiting."""

    def __init__(self, command: Command) -> None:
        self._command = command

    @property
    def run_id(self) -> str | None:
        """The command's id in the audit log. It is None while the policy waits to check the input."""
        return self._command.call.run_id

    @property
    def running(self) -> bool:
        return not self._command.call.done

    def close_stdin(self) -> None:
        self._command.notify("input", eof=True)

    def kill(self) -> None:
        """End the command and all that it started."""
        self._command.notify("kill")
