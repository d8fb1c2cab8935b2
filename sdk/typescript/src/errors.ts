import type { Cause } from "./types.js";

/** The session could not do what was asked. */
export class SandboxError extends Error {
  override name = "SandboxError";
}

/** A session or a command did not start. `exit` is the status that `sbxc run` would have. */
export class StartError extends SandboxError {
  override name = "StartError";

  constructor(message: string, readonly exit = 125, override readonly cause: Cause = "refused") {
    super(message);
  }
}

/** The session was closed, reached a quota, or lost its supervisor. */
export class SessionEndedError extends SandboxError {
  override name = "SessionEndedError";
}

/** A file call failed. `code` is as in Node's own errors, such as ENOENT. */
export class FileError extends SandboxError {
  override name = "FileError";

  constructor(message: string, readonly code: string, readonly path: string) {
    super(`${code}: ${message}: ${JSON.stringify(path)}`);
  }
}
