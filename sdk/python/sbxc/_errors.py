"""The package's exceptions. A file call raises OSError's own subclasses."""

from typing import Any

from ._types import Cause

_INVALID_PARAMS, _REFUSED, _FILE, _ENDED = -32602, 2, 3, 4


class SandboxError(Exception):
    """The session could not do what was asked."""


class StartError(SandboxError):
    """A session or a command did not start. exit is the status that `sbxc run` would have."""

    def __init__(self, message: str, exit: int = 125, cause: Cause = "refused") -> None:
        super().__init__(message)
        self.exit = exit
        self.cause = cause


class SessionEndedError(SandboxError):
    """The session was closed, reached a quota, or lost its supervisor."""


def from_response(error: Any, path: str | None) -> Exception:
    code, message, data = error["code"], error["message"], error.get("data", {})
    if code == _FILE:
        return OSError(data["errno"], message, path)
    if code == _REFUSED:
        return StartError(message, data["exit"], data["cause"])
    if code == _ENDED:
        return SessionEndedError(message)
    if code == _INVALID_PARAMS:
        return ValueError(message)
    return SandboxError(message)
