// Tests on the real binary, which is in $SBXC or on PATH.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join, resolve } from "node:path";
import { after, test } from "node:test";

import { Sandbox, SessionEndedError, type Process, type SandboxOptions } from "sbxc";

const POLICY = `capabilities = ["full_file", "spawn_process", "network_write"]
paths {
  write = ["./"]
  deny  = ["./**/.env"]
}
network { listen = [3000] }
`;
const LARGE = Buffer.alloc(3 << 20, "ff00a1b2c3d4e5", "hex");

const base = resolve(mkdtempSync("sbxc-test-"));
after(() => rmSync(base, { recursive: true }));

function open(body = POLICY, options: SandboxOptions = {}): Promise<Sandbox> {
  const dir = mkdtempSync(join(base, "box-"));
  const [policy, workspace] = [join(dir, "test.sbx"), join(dir, "workspace")];
  mkdirSync(workspace);
  writeFileSync(join(workspace, ".env"), "secret");
  writeFileSync(policy, `policy "test" {\n${body}\n}\n`);
  return Sandbox.open(policy, { workspace, tenant: "acme", audit: join(base, "audit.jsonl"), ...options });
}

const shell = (script: string) => ["sh", "-c", script];

async function nextText(process: Process): Promise<string> {
  for await (const chunk of process.output()) return chunk.text;
  return "";
}

test("a result has the status, the output, the denials and the audit id", async () => {
  await using box = await open();
  await box.files.write("sub/in.txt", "6");
  const script = "echo $(($(cat in.txt) * N)); (: >.env) 2>/dev/null; printf '\\377' >&2; exit 3";
  const result = await box.exec(shell(script), { timeout: 60_000, env: { N: "7" }, cwd: "sub", labels: { step: "one" } });
  assert.deepEqual([result.exit, result.cause, result.stdout, result.labels], [3, "exit", "42\n", { step: "one" }]);
  assert.deepEqual([result.stderr, [...result.stderrBytes]], ["\ufffd", [255]]);
  assert.match(result.denials[0]?.access ?? "", /sub\/\.env/);
  assert.ok(readFileSync(join(base, "audit.jsonl"), "utf8").includes(`"run":"${result.runId}"`));
});

test("a timeout and an abort end only their command", async () => {
  await using box = await open();
  const sleepers = async () => (await box.exec(shell("cat /proc/[0-9]*/comm | grep -c ^sleep"))).stdout;
  await using kept = await box.spawn(["sleep", "100"]);
  assert.equal((await box.exec(["sleep", "100"], { timeout: 100 })).cause, "timeout");
  await assert.rejects(box.exec(shell("sleep 100 & sleep 100"), { signal: AbortSignal.timeout(200) }), { name: "TimeoutError" });
  await assert.rejects(box.files.write("never", "", { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.deepEqual([await sleepers(), kept.running, existsSync(join(box.workspace, "never"))], ["1\n", true, false]);
});

test("large streams flow at once, and an unread one holds up no other", async () => {
  await using box = await open();
  const flood = await box.spawn(["head", "-c", "5000000", "/dev/zero"]);
  assert.ok(LARGE.equals((await box.exec(["cat"], { input: LARGE })).stdoutBytes));
  const cut = await box.exec(["cat"], { input: LARGE, maxOutput: 10 });
  assert.deepEqual([cut.stdoutBytes.length, cut.truncated, flood.running], [10, true, true]);
  assert.equal((await flood.wait()).stdoutBytes.length, 5000000);
});

test("input keeps its order, and signals and terminals work", async () => {
  await using box = await open();
  const cat = await box.spawn(["cat"], { stdin: true });
  const writes = Array.from({ length: 10 }, (_, n) => cat.write(String(n)));
  cat.closeStdin();
  assert.equal((await cat.wait()).stdout, "0123456789");
  await Promise.all(writes);

  const terminal = await box.spawn(shell("read line; stty size; exec sleep 100"), { terminal: { rows: 24, columns: 80 } });
  await terminal.resize(50, 132);
  await terminal.write("\n");
  while (!(await nextText(terminal)).includes("50 132")) assert.ok(terminal.running);
  await terminal.signal("SIGTERM");
  assert.equal((await terminal.wait()).exit, 143);
});

test("a published port reaches the sandbox's server", async () => {
  await using box = await open();
  const script = "import socket; s = socket.create_server(('127.0.0.1', 3000)); print(flush=True); s.accept()[0].sendall(b'hello')";
  await nextText(await box.spawn(["python3", "-c", script]));
  const client = connect(await box.port(3000), "127.0.0.1");
  assert.equal(String(await once(client, "data")), "hello");
  client.destroy();
});

test("file calls work, and fail with Node's codes", async () => {
  await using box = await open();
  const { files } = box;
  await files.mkdir("a/b");
  await files.write("large", LARGE, { mode: 0o600 });
  await files.rename("large", "a/b/moved");
  assert.ok(LARGE.equals(await files.readBytes("a/b/moved")));
  assert.deepEqual((await files.list("a/b")).map((f) => [f.name, f.size, f.mode]), [["moved", LARGE.length, 0o600]]);
  assert.equal((await files.stat("a")).type, "directory");
  await assert.rejects(files.read("a/b/moved", { maxSize: 5 }), { code: "EFBIG" });
  await assert.rejects(files.read(".env"), { code: "EACCES", path: ".env" });
  await files.remove("a", { recursive: true });
  await assert.rejects(files.stat("a"), { code: "ENOENT" });
});

test("refusals and bad arguments reject", async () => {
  await assert.rejects(open("nonsense = 1"), { name: "StartError", message: /test\.sbx:2/ });
  await assert.rejects(open(POLICY, { binary: join(base, "none") }), { name: "StartError", message: /set SBXC/ });
  await using box = await open();
  await assert.rejects(box.spawn(["no-such-program"]), { name: "StartError", exit: 127, cause: "not-found" });
  await assert.rejects(box.exec(["echo", "\ud800"]), RangeError);
  await assert.rejects(box.exec(["true"], { timeuot: 1 } as object), TypeError);
  assert.equal((await box.exec(["true"])).exit, 0);
});

test("closing ends the commands, and later calls reject", async () => {
  const box = await open();
  const sleeper = await box.spawn(["sleep", "100"]);
  assert.equal((await box.close())?.runId, box.id);
  assert.equal((await sleeper.wait()).cause, "cancelled");
  await assert.rejects(box.exec(["true"]), SessionEndedError);
  assert.equal(existsSync(`/proc/${box.pid}`), false);
});
