// Conversions to the command line of `sbxc session`, and to and from the protocol's JSON.

import { FileError, SandboxError, SessionEndedError, StartError } from "./errors.js";
import type { Cause, CommandOptions, Denial, FileInfo, Result, SandboxOptions, Stream } from "./types.js";

export const VERSION = 1;
export const MAX_LINE = 4 << 20;
export const MAX_CHUNK = 256 << 10;

const [INVALID_PARAMS, REFUSED, FILE, ENDED] = [-32602, 2, 3, 4];

type Text = string | { base64: string };

export interface Failure {
  code: number;
  message: string;
  data?: { exit?: number; cause?: Cause; errno_name?: string };
}

export type Message =
  | { method?: undefined; id: number; result?: unknown; error?: Failure }
  | { method: "started"; params: { call: number; run: string } }
  | { method: "output"; params: { call: number; stream: Stream; data: string } }
  | { method: "ended"; params: Report };

export interface Info {
  session: string;
  workspace: Text;
  pid: number;
  checks_input: boolean;
}

export interface Report extends Pick<Result, "exit" | "cause" | "warnings">, Partial<Pick<Result, "quota" | "message" | "labels">> {
  run: string;
  denials: Denial[];
  usage: Record<"wall_ns" | "user_ns" | "system_ns" | "peak_memory" | "upload" | "download", number>;
}

export interface Listing {
  entries?: (Pick<FileInfo, "type" | "mode" | "size"> & { name: Text; target?: Text; modified_ms: number })[];
}

/** A misspelt option may be a limit that the caller relies on. */
function refuseUnknown(rest: object): void {
  for (const name of Object.keys(rest)) {
    throw new TypeError(`unknown option ${JSON.stringify(name)}`);
  }
}

export function commandLine(policy: string, options: Omit<SandboxOptions, "signal" | "binary">): string[] {
  const { workspace, tenant, user, audit, boundary, signers, runtime, strict, labels = {}, vars = {}, flags = [], ...rest } = options;
  refuseUnknown(rest);
  const named = Object.entries({ workspace, tenant, user, audit, boundary, signers, runtime, strict });
  return [
    "session",
    ...named.flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${String(value)}`)),
    ...Object.entries(labels).map(([key, value]) => `--label=${key}=${value}`),
    ...Object.entries(vars).map(([key, value]) => `--var=${key}=${value}`),
    ...flags, "--", policy,
  ];
}

export function execParams(args: readonly string[], stdin: boolean, options: Omit<CommandOptions, "signal" | "maxOutput">): object {
  const { cwd, env, labels, terminal, timeout, output = "separate", ...rest } = options;
  refuseUnknown(rest);
  if (!Array.isArray(args)) {
    throw new TypeError('give the command as an array, such as ["sh", "-c", script]');
  } else if (timeout !== undefined && !(timeout > 0 && timeout < Infinity)) {
    throw new RangeError("timeout must be a positive number of milliseconds");
  } else if (!["separate", "merge", "discard"].includes(output)) {
    throw new RangeError('output must be "separate", "merge" or "discard"');
  }
  return {
    args, stdin, cwd, env, labels, terminal,
    timeout_ms: timeout && Math.ceil(timeout), merge_output: output === "merge", discard_output: output === "discard",
  };
}

export function toBuffer(data: string | Uint8Array): Buffer {
  return typeof data === "string" ? Buffer.from(data) : Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

export function decodeText(text: Text): string {
  return typeof text === "string" ? text : Buffer.from(text.base64, "base64").toString();
}

export function toError({ code, message, data }: Failure, path: string): Error {
  switch (code) {
    case FILE:
      return new FileError(message, data?.errno_name ?? "EIO", path);
    case REFUSED:
      return new StartError(message, data?.exit, data?.cause);
    case ENDED:
      return new SessionEndedError(message);
    case INVALID_PARAMS:
      return new RangeError(message);
    default:
      return new SandboxError(message);
  }
}

export function toResult(report: Report, stdout = Buffer.alloc(0), stderr = Buffer.alloc(0), truncated = false): Result {
  const { exit, cause, run, quota = "", message = "", denials, warnings, labels = {}, usage } = report;
  return {
    exit, cause, runId: run, quota, message, denials, warnings, labels, truncated,
    stdout: stdout.toString(), stderr: stderr.toString(), stdoutBytes: stdout, stderrBytes: stderr,
    usage: {
      wall: usage.wall_ns / 1e6, user: usage.user_ns / 1e6, system: usage.system_ns / 1e6,
      peakMemory: usage.peak_memory, upload: usage.upload, download: usage.download,
    },
  };
}

export function toFileInfos({ entries = [] }: Listing): FileInfo[] {
  return entries.map(({ name, type, mode, size, modified_ms, target = "" }) => (
    { name: decodeText(name), type, mode, size, modified: new Date(modified_ms), target: decodeText(target) }
  ));
}
