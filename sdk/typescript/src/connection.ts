import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { createInterface } from "node:readline";

import { SessionEndedError } from "./errors.js";
import type { Stream } from "./types.js";
import { MAX_LINE, toError, type Message, type Report } from "./wire.js";

const KEPT_MESSAGES = 16 << 10;

/** What has arrived for one request. */
export class Call {
  runId?: string;
  readonly output: [Stream, Buffer][] = [];
  done = false;
  #result: unknown;
  #error?: Error;
  #waiting: (() => void)[] = [];

  constructor(readonly id: number, readonly path: string) {}

  wake(): void {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  finish(result: unknown, error?: Error): void {
    [this.#result, this.#error, this.done] = [result, error, true];
    this.wake();
  }

  /** Waits until the condition holds, or the call is done. */
  async until(ready: () => boolean): Promise<void> {
    while (!this.done && !ready()) {
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
  }

  async response(): Promise<unknown> {
    await this.until(() => false);
    if (this.#error) throw this.#error;
    return this.#result;
  }
}

/** The `sbxc session` process. */
export class Connection {
  /** Resolves when the process is gone, with the session's result unless it was killed. */
  readonly exited: Promise<Report | undefined>;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #calls = new Map<number, Call>();
  #lastId = 0;
  #report?: Report;
  #end?: string;

  constructor(binary: string, args: string[]) {
    // In a session of its own, Ctrl-C reaches only the caller, who decides what it ends.
    const child = (this.#child = spawn(binary, args, { detached: true }));
    let [reason, messages] = ["", ""];
    child.on("error", (error) => (reason ||= `cannot start ${binary}: ${error.message}; install sbxc, or set SBXC`));
    // The event close reports a server that is gone.
    child.stdin.on("error", () => undefined);
    child.stderr.setEncoding("utf8").on("data", (text: string) => (messages = (messages + text).slice(-KEPT_MESSAGES)));
    createInterface({ input: child.stdout }).on("line", (line) => {
      try {
        this.#dispatch(JSON.parse(line) as Message);
      } catch (error) {
        reason ||= `the program was cut off, or does not speak sbxc's session protocol: ${String(error)}`;
        child.kill();
      }
    });
    this.exited = new Promise((resolve) => {
      child.on("close", (status, signal) => {
        if (this.#report) reason = this.#report.message ?? "the session was closed";
        this.#end = reason || messages.trim() || `sbxc exited with ${signal ?? `status ${String(status)}`}`;
        for (const call of this.#calls.values()) call.finish(undefined, new SessionEndedError(this.#end));
        this.#calls.clear();
        resolve(this.#report);
      });
    });
  }

  request(method: string, params: object, path = ""): Call {
    const call = new Call(++this.#lastId, path);
    if (this.#end === undefined) {
      this.#write({ id: call.id, method, params });
      this.#calls.set(call.id, call);
    } else {
      call.finish(undefined, new SessionEndedError(this.#end));
    }
    return call;
  }

  notify(method: string, params: object): void {
    this.#write({ method, params });
  }

  terminate(): void {
    this.#child.kill();
  }

  #write(message: object): void {
    const line = Buffer.from(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
    if (line.length > MAX_LINE) {
      throw new RangeError(`the request is longer than ${MAX_LINE} bytes; pass large data as input or a file`);
    }
    this.#child.stdin.write(line);
  }

  #dispatch(message: Message): void {
    if (message.method === undefined) {
      const call = this.#calls.get(message.id);
      this.#calls.delete(message.id);
      call?.finish(message.result, message.error && toError(message.error, call.path));
    } else if (message.method === "ended") {
      this.#report = message.params;
    } else {
      const call = this.#calls.get(message.params.call);
      if (call && message.method === "started") call.runId = message.params.run;
      if (message.method === "output") call?.output.push([message.params.stream, Buffer.from(message.params.data, "base64")]);
      call?.wake();
    }
  }
}
