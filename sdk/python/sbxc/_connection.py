"""The `sbxc session` process, and the thread that hands its messages to the calls."""

import base64
import contextlib
import itertools
import json
import os
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from . import _errors, _wire
from ._errors import SessionEndedError, StartError
from ._types import Stream

_KEPT_MESSAGES = 16 << 10

Wakers = set[Callable[[], object]]


class Call:
    """What has arrived for one request. Each change calls the wakers."""

    def __init__(self, id: int, wakers: Wakers, path: str | None = None) -> None:
        self.id = id
        self.wakers = wakers
        self.path = path
        self.run_id: str | None = None
        self.output: deque[tuple[Stream, bytes]] = deque()
        self.done = False
        self.result: Any = None
        self.error: Exception | None = None

    def wake(self) -> None:
        for waker in self.wakers.copy():
            waker()

    def finish(self, result: Any, error: Exception | None) -> None:
        self.result, self.error, self.done = result, error, True
        self.wake()

    def outcome(self) -> Any:
        if self.error:
            raise self.error
        return self.result


class Connection:
    """It is safe for many threads. The reading thread never writes, so the two pipes cannot block each other."""

    def __init__(self, command_line: list[str]) -> None:
        pipe = subprocess.PIPE
        try:
            # In a session of its own, Ctrl-C reaches only the caller, who decides what it ends.
            self._process = subprocess.Popen(command_line, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        except OSError as error:
            raise StartError(f"cannot start {command_line[0]}: {error.strerror}; install sbxc, or set SBXC") from error
        self._owner = os.getpid()
        self._ids = itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._writing = threading.Lock()
        self._torn = False
        self._end: str | None = None
        self.messages = b""
        self.session_result: Any = None
        self.exited = Call(0, set())
        self._stderr_reader = threading.Thread(target=self._keep_messages, name="sbxc stderr", daemon=True)
        self._stderr_reader.start()
        threading.Thread(target=self._read, name="sbxc", daemon=True).start()

    @property
    def forked(self) -> bool:
        return os.getpid() != self._owner

    def request(
        self, method: str, params: Mapping[str, object], wakers: Wakers | None = None, path: str | None = None
    ) -> Call:
        call = Call(next(self._ids), set() if wakers is None else wakers, path)
        line = self._encode({"id": call.id, "method": method, "params": params})
        self._calls[call.id] = call
        # _read sets _end before it fails the calls, so one of the two threads sees the other.
        if self._end is None:
            self._write(line)
        elif self._calls.pop(call.id, None):
            call.finish(None, SessionEndedError(self._end))
        return call

    def notify(self, method: str, params: Mapping[str, object]) -> None:
        self._write(self._encode({"method": method, "params": params}))

    def hang_up(self) -> None:
        """Close the server's input, which ends the session."""
        with self._writing:
            if self._process.stdin:
                self._process.stdin.close()

    def _encode(self, message: dict[str, object]) -> bytes:
        if self.forked:
            raise SessionEndedError("a sandbox cannot be used after fork; open one in this process")
        line = json.dumps({"jsonrpc": "2.0", **message}, allow_nan=False).encode() + b"\n"
        if len(line) >= _wire.MAX_LINE:
            raise ValueError(f"the request is longer than {_wire.MAX_LINE} bytes; pass large data as input or a file")
        return line

    def _write(self, line: bytes) -> None:
        stdin = self._process.stdin
        # The reading thread reports a server that is gone.
        with self._writing, contextlib.suppress(BrokenPipeError):
            if stdin is None or stdin.closed:
                return
            # KeyboardInterrupt can cut a line short, which must not spoil the next one.
            rest = memoryview(b"\n" + line if self._torn else line)
            self._torn = True
            while rest:
                rest = rest[os.write(stdin.fileno(), rest) :]
            self._torn = False

    def _keep_messages(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stream:
            while data := os.read(stream.fileno(), _KEPT_MESSAGES):
                self.messages = (self.messages + data)[-_KEPT_MESSAGES:]

    def _read(self) -> None:
        assert self._process.stdout
        reason = ""
        with self._process.stdout as lines:
            try:
                for line in lines:
                    if line.endswith(b"\n"):
                        self._dispatch(json.loads(line))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                reason = f"the program does not speak sbxc's session protocol: {error}"
                self._process.terminate()
        status = self._process.wait()
        self._stderr_reader.join(1)
        if self.session_result:
            reason = self.session_result.get("message", "the session was closed")
        self._end = reason or self.messages.decode(errors="replace").strip() or f"sbxc exited with status {status}"
        for id in list(self._calls):
            if call := self._calls.pop(id, None):
                call.finish(None, SessionEndedError(self._end))
        self.hang_up()
        self.exited.finish(None, None)

    def _dispatch(self, message: Any) -> None:
        method, params = message.get("method"), message.get("params")
        if method is None:
            if call := self._calls.pop(message["id"], None):
                error = message.get("error")
                call.finish(message.get("result"), error and _errors.from_response(error, call.path))
        elif method == "ended":
            self.session_result = params
        elif call := self._calls.get(params.get("call")):
            if method == "started":
                call.run_id = params["run"]
            elif method == "output":
                call.output.append((params["stream"], base64.b64decode(params["data"])))
            call.wake()
