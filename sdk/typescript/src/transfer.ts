import type { Call, Connection } from "./connection.js";
import type { Stream } from "./types.js";
import { MAX_CHUNK } from "./wire.js";

/** A command or a file call, with its streams. */
export class Transfer {
  readonly call: Call;
  truncated = false;
  readonly #kept: Record<Stream, Buffer[]> = { stdout: [], stderr: [] };
  readonly #sizes: Record<Stream, number> = { stdout: 0, stderr: 0 };
  #sending = Promise.resolve(true);

  constructor(readonly connection: Connection, method: string, params: object, readonly signal?: AbortSignal, path?: string) {
    signal?.throwIfAborted();
    this.call = connection.request(method, params, path);
    if (signal) {
      const kill = () => this.notify("kill");
      signal.addEventListener("abort", kill);
      void this.call.until(() => false).then(() => signal.removeEventListener("abort", kill));
    }
  }

  notify(method: string, params: object = {}): void {
    this.connection.notify(method, { call: this.call.id, ...params });
  }

  /** Yields the output until the call is done, and lets the server send more. */
  async *chunks(): AsyncGenerator<[Stream, Buffer]> {
    const { call } = this;
    while (!call.done || call.output.length > 0) {
      await call.until(() => call.output.length > 0);
      const chunk = call.output.shift();
      if (chunk) {
        if (!call.done) this.notify("ack", { bytes: chunk[1].length });
        yield chunk;
      }
    }
  }

  /** Keeps each stream's output up to a limit. */
  async keep(limit: number, overLimit?: () => void): Promise<void> {
    for await (const [stream, data] of this.chunks()) {
      const room = limit - this.#sizes[stream];
      if (room > 0) this.#kept[stream].push(data.subarray(0, room));
      this.#sizes[stream] += Math.min(room, data.length);
      if (data.length > room) {
        this.truncated = true;
        overLimit?.();
      }
    }
  }

  kept(stream: Stream): Buffer<ArrayBuffer> {
    return Buffer.concat(this.#kept[stream]);
  }

  /** Sends input after what earlier calls sent, even if nobody awaited those. It never rejects, and resolves to whether all was read. */
  send(data: Buffer, eof: boolean): Promise<boolean> {
    return (this.#sending = this.#sending.then(async (open) => {
      if (!open) return false;
      for (let start = 0; start < data.length; start += MAX_CHUNK) {
        await this.connection.request("input", { call: this.call.id, data: data.toString("base64", start, start + MAX_CHUNK) }).response();
      }
      if (eof) this.notify("input", { eof });
      return !eof;
    }).catch(() => false));
  }

  async response(): Promise<unknown> {
    await this.call.until(() => false);
    this.signal?.throwIfAborted();
    return this.call.response();
  }
}
