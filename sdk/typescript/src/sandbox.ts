import { Connection } from "./connection.js";
import { SessionEndedError, StartError } from "./errors.js";
import { Files } from "./files.js";
import { Process } from "./process.js";
import { Transfer } from "./transfer.js";
import type { ExecOptions, Result, SandboxOptions, SpawnOptions } from "./types.js";
import { commandLine, decodeText, execParams, toBuffer, toResult, VERSION, type Info } from "./wire.js";

/** One sandbox for many commands. It ends with `close`, or with this process, which it keeps alive until then. */
export class Sandbox implements AsyncDisposable {
  /** The session's id in the audit log. */
  readonly id: string;
  /** The real path of the workspace, which is the same in the sandbox. */
  readonly workspace: string;
  /** The id of the `sbxc session` process. */
  readonly pid: number;
  readonly files: Files;
  readonly #connection: Connection;
  readonly #checksInput: boolean;

  private constructor(connection: Connection, info: Info) {
    [this.id, this.workspace, this.pid] = [info.session, decodeText(info.workspace), info.pid];
    [this.#connection, this.#checksInput] = [connection, info.checks_input];
    this.files = new Files(connection);
  }

  static async open(policy: string, { signal, binary, ...options }: SandboxOptions = {}): Promise<Sandbox> {
    signal?.throwIfAborted();
    const connection = new Connection(binary || process.env.SBXC || "sbxc", commandLine(policy, options));
    const terminate = () => connection.terminate();
    signal?.addEventListener("abort", terminate);
    try {
      const info = (await connection.request("hello", { version: VERSION }).response()) as Info;
      signal?.throwIfAborted();
      return new Sandbox(connection, info);
    } catch (error) {
      terminate();
      await connection.exited;
      signal?.throwIfAborted();
      throw new StartError((error as Error).message);
    } finally {
      signal?.removeEventListener("abort", terminate);
    }
  }

  /** Runs a command to its end. A failing status is a result, and a refused start rejects with StartError. */
  async exec(args: readonly string[], { input, signal, maxOutput, ...options }: ExecOptions = {}): Promise<Result> {
    const data = input === undefined ? undefined : toBuffer(input);
    const transfer = new Transfer(this.#connection, "exec", execParams(args, data !== undefined, options), signal);
    if (data) void transfer.send(data, true);
    return new Process(transfer, false, maxOutput).wait();
  }

  /** Starts a command. The signal can end it at any time. */
  async spawn(args: readonly string[], { stdin = false, signal, maxOutput, ...options }: SpawnOptions = {}): Promise<Process> {
    stdin ||= options.terminal !== undefined;
    const transfer = new Transfer(this.#connection, "exec", execParams(args, stdin, options), signal);
    const { call } = transfer;
    // Under a policy that checks all of the input, the command starts only after the caller has closed that.
    if (!(stdin && this.#checksInput)) {
      await call.until(() => call.runId !== undefined);
      if (call.runId === undefined) await transfer.response();
    }
    return new Process(transfer, stdin, maxOutput);
  }

  /** Returns the port on the host's loopback that reaches a port of network.listen. */
  async port(port: number): Promise<number> {
    return ((await this.#connection.request("port", { port }).response()) as { port: number }).port;
  }

  /** Ends every command, and waits until nothing is left. There is no result if sbxc was killed. */
  async close(): Promise<Result | undefined> {
    try {
      await this.#connection.request("close", {}).response();
    } catch (error) {
      if (!(error instanceof SessionEndedError)) throw error;
    }
    const report = await this.#connection.exited;
    return report && toResult(report);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }
}
