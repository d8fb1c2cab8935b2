"""Run commands in an sbxc sandbox.

with Sandbox("tool.sbx", workspace=path) as box:
    print(box.exec(["python3", "job.py"], timeout=10).stdout)
"""

from ._async import AsyncFiles, AsyncProcess, AsyncSandbox
from ._errors import SandboxError, SessionEndedError, StartError
from ._sync import Files, Process, Sandbox
from ._types import Cause, Chunk, CommandOptions, Denial, FileInfo, Result, SandboxOptions, Usage

__all__ = [
    "AsyncFiles",
    "AsyncProcess",
    "AsyncSandbox",
    "Cause",
    "Chunk",
    "CommandOptions",
    "Denial",
    "FileInfo",
    "Files",
    "Process",
    "Result",
    "Sandbox",
    "SandboxError",
    "SandboxOptions",
    "SessionEndedError",
    "StartError",
    "Usage",
]
