import type { Connection } from "./connection.js";
import { FileError } from "./errors.js";
import { Transfer } from "./transfer.js";
import type { Abortable, FileInfo } from "./types.js";
import { toBuffer, toFileInfos, type Listing } from "./wire.js";

/** The sandbox's files, with the rights of a command. A relative path starts at the workspace. */
export class Files {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async read(path: string, options: Abortable & { maxSize?: number } = {}): Promise<string> {
    return toBuffer(await this.readBytes(path, options)).toString();
  }

  async readBytes(path: string, { signal, maxSize = 1 << 30 }: Abortable & { maxSize?: number } = {}): Promise<Uint8Array> {
    const transfer = this.#begin("read", path, { signal });
    await transfer.keep(maxSize, () => transfer.notify("kill"));
    if (transfer.truncated) throw new FileError(`the file is longer than maxSize (${maxSize} bytes)`, "EFBIG", path);
    await transfer.response();
    return transfer.kept("stdout");
  }

  /** Replaces a file's content, and creates the directories above it. */
  async write(path: string, content: string | Uint8Array, options: Abortable & { mode?: number } = {}): Promise<void> {
    // The call empties the file, so content that cannot be sent must fail before it.
    const data = toBuffer(content);
    const transfer = this.#begin("write", path, options);
    await transfer.send(data, true);
    await transfer.response();
  }

  async stat(path: string, options: Abortable = {}): Promise<FileInfo> {
    return toFileInfos((await this.#begin("stat", path, options).response()) as Listing)[0] as FileInfo;
  }

  async list(path = ".", options: Abortable = {}): Promise<FileInfo[]> {
    return toFileInfos((await this.#begin("list", path, options).response()) as Listing);
  }

  /** Creates a directory and those above it, unless it exists. */
  async mkdir(path: string, options: Abortable = {}): Promise<void> {
    await this.#begin("mkdir", path, options).response();
  }

  async remove(path: string, options: Abortable & { recursive?: boolean } = {}): Promise<void> {
    await this.#begin("remove", path, options).response();
  }

  async rename(path: string, to: string, options: Abortable = {}): Promise<void> {
    await this.#begin("rename", path, { ...options, to }).response();
  }

  #begin(operation: string, path: string, { signal, ...params }: Abortable & { to?: string }): Transfer {
    return new Transfer(this.#connection, `files.${operation}`, { ...params, path }, signal, path);
  }
}
