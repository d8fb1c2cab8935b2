"""The options and results that the blocking and the asyncio classes share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

StrPath = str | os.PathLike[str]
Stream = Literal["stdout", "stderr"]
Cause = Literal["exit", "signal", "timeout", "quota", "cancelled", "fault", "refused", "not-permitted", "not-found"]


class SandboxOptions(TypedDict, total=False):
    """Each is the flag of `sbxc session` with that name, except for the last two."""

    workspace: StrPath | None
    tenant: str | None
    user: str | None
    labels: Mapping[str, str]
    vars: Mapping[str, str]
    audit: StrPath | None
    boundary: StrPath | None
    signers: StrPath | None
    runtime: str | None
    strict: bool
    flags: Sequence[str]
    """More flags, as on the command line."""
    binary: StrPath | None
    """The sbxc to start. The default is $SBXC, or the one on PATH."""


class CommandOptions(TypedDict, total=False):
    """The options of exec and spawn."""

    cwd: StrPath | None
    env: Mapping[str, str]
    labels: Mapping[str, str]
    timeout: float | None
    """In seconds. It ends the command with all that it started."""
    terminal: tuple[int, int] | None
    """Rows and columns of a new pseudo-terminal, whose output is all stdout."""
    output: Literal["separate", "merge", "discard"]
    max_output: int
    """How many bytes of each stream the result keeps. The default is 64 MiB."""


@dataclass(frozen=True)
class Denial:
    """An access that the sandbox refused, and the edit of the policy that would allow it."""

    access: str
    lookup: str
    reason: str
    count: int
    fix: str


@dataclass(frozen=True)
class Usage:
    """Times are in seconds, and the rest in bytes."""

    wall: float
    user: float
    system: float
    peak_memory: int
    upload: int
    download: int


@dataclass(frozen=True)
class Result:
    """The outcome of a command, or of a session."""

    exit: int
    cause: Cause
    run_id: str
    quota: str
    message: str
    denials: list[Denial]
    warnings: list[str]
    labels: dict[str, str]
    usage: Usage
    stdout_bytes: bytes = field(default=b"", repr=False)
    stderr_bytes: bytes = field(default=b"", repr=False)
    truncated: bool = False
    """Whether output past max_output was dropped."""

    @property
    def stdout(self) -> str:
        """The output as UTF-8, with U+FFFD for each invalid byte."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


@dataclass(frozen=True)
class Chunk:
    """A part of a command's output. A character that two chunks split is in the text of the second."""

    stream: Stream
    data: bytes
    text: str


@dataclass(frozen=True)
class FileInfo:
    """A file, or a symbolic link itself. modified is in seconds since the epoch."""

    name: str
    type: Literal["file", "directory", "symlink", "other"]
    mode: int
    size: int
    modified: float
    target: str
