import { constants } from "node:os";
import { StringDecoder } from "node:string_decoder";

import { SandboxError } from "./errors.js";
import type { Transfer } from "./transfer.js";
import type { Chunk, Result } from "./types.js";
import { toBuffer, toResult, type Report } from "./wire.js";

/** A command that has started. Like one on a pipe, it pauses while 1 MiB of its output is unread. */
export class Process implements AsyncDisposable {
  readonly #transfer: Transfer;
  readonly #maxOutput: number;
  readonly #hasStdin: boolean;
  readonly #decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  #result?: Promise<Result>;

  constructor(transfer: Transfer, hasStdin: boolean, maxOutput = 64 << 20) {
    [this.#transfer, this.#hasStdin, this.#maxOutput] = [transfer, hasStdin, maxOutput];
  }

  /** The command's id in the audit log. It is undefined while the policy waits to check the input. */
  get runId(): string | undefined {
    return this.#transfer.call.runId;
  }

  get running(): boolean {
    return !this.#transfer.call.done;
  }

  /** Yields the output as it comes, until the command ends. */
  async *output(): AsyncGenerator<Chunk> {
    for await (const [stream, data] of this.#transfer.chunks()) {
      yield { stream, data, text: this.#decoders[stream].write(data) };
    }
    await this.#transfer.response();
  }

  async write(data: string | Uint8Array): Promise<void> {
    if (!this.#hasStdin) {
      throw new TypeError("the command has no input to write to; spawn it with stdin: true");
    } else if (!(await this.#transfer.send(toBuffer(data), false))) {
      throw new SandboxError("the command no longer reads its input");
    }
  }

  closeStdin(): void {
    void this.#transfer.send(Buffer.alloc(0), true);
  }

  async signal(signal: keyof typeof constants.signals | number, { group = false } = {}): Promise<void> {
    await this.#control("signal", { signal: typeof signal === "number" ? signal : constants.signals[signal], group });
  }

  async resize(rows: number, columns: number): Promise<void> {
    await this.#control("resize", { rows, columns });
  }

  /** Ends the command and all that it started. */
  kill(): void {
    this.#transfer.notify("kill");
  }

  /** Waits for the end. The result has the output that `output` has not yielded. */
  wait(): Promise<Result> {
    const transfer = this.#transfer;
    return (this.#result ??= transfer.keep(this.#maxOutput).then(async () => (
      toResult((await transfer.response()) as Report, transfer.kept("stdout"), transfer.kept("stderr"), transfer.truncated)
    )));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.kill();
    await this.#transfer.call.until(() => false);
  }

  async #control(method: string, params: object): Promise<void> {
    const { connection, call } = this.#transfer;
    try {
      await connection.request(method, { call: call.id, ...params }).response();
    } catch (error) {
      // A command that is over needs no signal.
      if (!(error instanceof SandboxError)) throw error;
    }
  }
}
