"""Conversions to the command line of `sbxc session`, and to and from the protocol's JSON."""

import base64
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ._types import CommandOptions, Denial, FileInfo, Result, SandboxOptions, StrPath, Usage

VERSION = 1
MAX_LINE = 4 << 20
MAX_CHUNK = 256 << 10


def _check_names(options: Mapping[str, object], known: frozenset[str]) -> None:
    """A misspelt option may be a limit that the caller relies on."""
    if unknown := options.keys() - known:
        raise TypeError(f"unknown option {min(unknown)!r}; the options are {', '.join(sorted(known))}")


def command_line(policy: StrPath, options: SandboxOptions) -> list[str]:
    _check_names(options, SandboxOptions.__optional_keys__)
    line = [os.fspath(options.get("binary") or os.environ.get("SBXC") or "sbxc"), "session"]
    for name in ("workspace", "tenant", "user", "audit", "boundary", "signers", "runtime"):
        value: Any = options.get(name)
        if value is not None:
            line.append(f"--{name}={os.fspath(value)}")
    line += [f"--label={key}={value}" for key, value in options.get("labels", {}).items()]
    line += [f"--var={key}={value}" for key, value in options.get("vars", {}).items()]
    if options.get("strict"):
        line.append("--strict")
    return [*line, *options.get("flags", ()), "--", os.fspath(policy)]


def encode_text(value: StrPath) -> object:
    raw = os.fsencode(value)
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(raw).decode()}


def decode_text(value: Any) -> str:
    return os.fsdecode(value.encode() if isinstance(value, str) else base64.b64decode(value["base64"]))


def to_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def exec_params(args: Sequence[StrPath], stdin: bool, options: CommandOptions) -> dict[str, object]:
    _check_names(options, CommandOptions.__optional_keys__)
    if isinstance(args, str):
        raise TypeError('give the command as a list, such as ["sh", "-c", script]')
    params: dict[str, object] = {"args": [encode_text(arg) for arg in args], "stdin": stdin}
    if (cwd := options.get("cwd")) is not None:
        params["cwd"] = encode_text(cwd)
    if env := options.get("env"):
        params["env"] = {name: encode_text(value) for name, value in env.items()}
    if labels := options.get("labels"):
        params["labels"] = dict(labels)
    if (timeout := options.get("timeout")) is not None:
        if not 0 < timeout < math.inf:
            raise ValueError("timeout must be a positive number of seconds, or None")
        params["timeout_ms"] = math.ceil(timeout * 1000)
    if terminal := options.get("terminal"):
        params["terminal"] = {"rows": terminal[0], "columns": terminal[1]}
    if (output := options.get("output", "separate")) in ("merge", "discard"):
        params[f"{output}_output"] = True
    elif output != "separate":
        raise ValueError('output must be "separate", "merge" or "discard"')
    return params


def result(raw: Any, stdout: bytes = b"", stderr: bytes = b"", truncated: bool = False) -> Result:
    used = raw["usage"]
    return Result(
        exit=raw["exit"],
        cause=raw["cause"],
        run_id=raw["run"],
        quota=raw.get("quota", ""),
        message=raw.get("message", ""),
        denials=[
            Denial(d.get("access", ""), d.get("lookup", ""), d["reason"], d["count"], d.get("fix", ""))
            for d in raw["denials"]
        ],
        warnings=raw["warnings"],
        labels=raw.get("labels", {}),
        usage=Usage(
            wall=used["wall_ns"] / 1e9,
            user=used["user_ns"] / 1e9,
            system=used["system_ns"] / 1e9,
            peak_memory=used["peak_memory"],
            upload=used["upload"],
            download=used["download"],
        ),
        stdout_bytes=stdout,
        stderr_bytes=stderr,
        truncated=truncated,
    )


def file_info(raw: Any) -> FileInfo:
    name, target = decode_text(raw["name"]), decode_text(raw.get("target", ""))
    return FileInfo(name, raw["type"], raw["mode"], raw["size"], raw["modified_ms"] / 1000, target)
