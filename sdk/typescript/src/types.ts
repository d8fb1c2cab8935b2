export type Stream = "stdout" | "stderr";
export type Cause = "exit" | "signal" | "timeout" | "quota" | "cancelled" | "fault" | "refused" | "not-permitted" | "not-found";

export interface Abortable {
  /** Aborting ends the operation, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** Each is the flag of `sbxc session` with that name, unless it says otherwise. The signal aborts only the opening. */
export interface SandboxOptions extends Abortable {
  workspace?: string;
  tenant?: string;
  user?: string;
  labels?: Record<string, string>;
  vars?: Record<string, string>;
  audit?: string;
  boundary?: string;
  signers?: string;
  runtime?: string;
  strict?: boolean;
  /** More flags, as on the command line. */
  flags?: readonly string[];
  /** The sbxc to start. The default is `$SBXC`, or the one on PATH. */
  binary?: string;
}

export interface CommandOptions extends Abortable {
  cwd?: string;
  env?: Record<string, string>;
  labels?: Record<string, string>;
  /** In milliseconds. It ends the command with all that it started. */
  timeout?: number;
  /** Runs the command on a new pseudo-terminal, whose output is all stdout. */
  terminal?: { rows: number; columns: number };
  output?: "separate" | "merge" | "discard";
  /** How many bytes of each stream the result keeps. The default is 64 MiB. */
  maxOutput?: number;
}

export interface ExecOptions extends CommandOptions {
  input?: string | Uint8Array;
}

export interface SpawnOptions extends CommandOptions {
  /** Keeps the command's input open for `write`. A command with a terminal always has input. */
  stdin?: boolean;
}

/** An access that the sandbox refused, and the edit of the policy that would allow it. */
export interface Denial {
  access?: string;
  lookup?: string;
  reason: string;
  count: number;
  fix?: string;
}

/** Times are in milliseconds, and the rest in bytes. */
export interface Usage {
  wall: number;
  user: number;
  system: number;
  peakMemory: number;
  upload: number;
  download: number;
}

/** The outcome of a command, or of a session. */
export interface Result {
  exit: number;
  cause: Cause;
  runId: string;
  quota: string;
  message: string;
  denials: Denial[];
  warnings: string[];
  labels: Record<string, string>;
  usage: Usage;
  /** The output as UTF-8, with U+FFFD for each invalid byte. */
  stdout: string;
  stderr: string;
  stdoutBytes: Uint8Array;
  stderrBytes: Uint8Array;
  /** Whether output past maxOutput was dropped. */
  truncated: boolean;
}

/** A part of a command's output. A character that two chunks split is in the text of the second. */
export interface Chunk {
  stream: Stream;
  data: Uint8Array;
  text: string;
}

/** A file, or a symbolic link itself. */
export interface FileInfo {
  name: string;
  type: "file" | "directory" | "symlink" | "other";
  mode: number;
  size: number;
  modified: Date;
  target: string;
}
