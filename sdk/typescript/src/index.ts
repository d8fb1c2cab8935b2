export { FileError, SandboxError, SessionEndedError, StartError } from "./errors.js";
export type { Files } from "./files.js";
export type { Process } from "./process.js";
export { Sandbox } from "./sandbox.js";
export type * from "./types.js";
