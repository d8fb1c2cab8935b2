"""Tests on the real binary, which is in $SBXC or on PATH."""

import asyncio
import errno
import json
import os
import random
import signal
import socket
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sbxc import AsyncSandbox, Sandbox, SessionEndedError, StartError

POLICY = """
capabilities = ["full_file", "spawn_process", "network_write"]
paths {
  write = ["./"]
  deny  = ["./**/.env"]
}
network { listen = [3000] }
"""
SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 3000))
print("ready", flush=True)
server.accept()[0].sendall(b"hello")
"""
SLEEPERS = "cat /proc/[0-9]*/comm 2>/dev/null | grep -c ^sleep"


def shell(script: str) -> list[str]:
    return ["sh", "-c", script]


class Fixture(unittest.TestCase):
    def setUp(self) -> None:
        self.base = Path(self.enterContext(tempfile.TemporaryDirectory(dir=Path.cwd())))
        self.workspace, self.audit = self.base / "workspace", self.base / "audit.jsonl"
        self.workspace.mkdir()
        (self.workspace / ".env").write_text("secret")

    def policy(self, body: str = POLICY) -> Path:
        file = self.base / "test.sbx"
        file.write_text(f'policy "test" {{\n{body}\n}}\n')
        return file

    def open(self, body: str = POLICY) -> Sandbox:
        return self.enterContext(Sandbox(self.policy(body), workspace=self.workspace, tenant="acme", audit=self.audit))


class Commands(Fixture):
    def test_a_result_has_the_status_the_output_and_the_audit_id(self) -> None:
        box = self.open()
        box.files.write("sub/in.txt", "6")
        script = r"echo $(($(cat in.txt) * N)); printf '\377' >&2; exit 3"
        result = box.exec(shell(script), timeout=60, env={"N": "7"}, cwd="sub", labels={"step": "one"})
        self.assertEqual((result.exit, result.cause, result.stdout), (3, "exit", "42\n"))
        self.assertEqual((result.stderr, result.stderr_bytes, result.labels), ("\ufffd", b"\xff", {"step": "one"}))
        records = [json.loads(line) for line in self.audit.read_text().splitlines()]
        last = [record for record in records if record["run"] == result.run_id][-1]
        self.assertEqual((last["session"], last["tenant"], last["end"]["exit"]), (box.id, "acme", 3))

    def test_a_denial_is_in_the_result(self) -> None:
        box = self.open()
        self.assertEqual(box.exec(shell("mkdir new && echo >new/ok")).denials, [])
        result = box.exec(shell("echo >new/.env"))
        self.assertNotEqual(result.exit, 0)
        self.assertIn("new/.env", result.denials[0].access)

    def test_a_timeout_spares_the_session(self) -> None:
        box = self.open()
        result = box.exec(shell("sleep 100 & sleep 100"), timeout=0.2)
        self.assertEqual((result.exit, result.cause), (124, "timeout"))
        self.assertEqual(box.exec(shell(SLEEPERS)).stdout, "0\n")

    def test_large_input_and_output_flow_at_once(self) -> None:
        box, data = self.open(), random.Random(1).randbytes(3 << 20)
        self.assertEqual(box.exec(["cat"], input=data).stdout_bytes, data)
        self.assertEqual(box.exec(["true"], input=data).exit, 0)
        cut = box.exec(["cat"], input=data, max_output=10)
        self.assertEqual((cut.stdout_bytes, cut.truncated), (data[:10], True))
        self.assertEqual(box.exec(shell("echo a; echo b >&2; echo c"), output="merge").stdout, "a\nb\nc\n")

    def test_an_unread_command_holds_up_no_other(self) -> None:
        box = self.open()
        flood = box.spawn(["head", "-c", "5000000", "/dev/zero"])
        with ThreadPoolExecutor(4) as pool:
            outputs = list(pool.map(lambda n: box.exec(["echo", str(n)]).stdout, range(20)))
        self.assertEqual(outputs, [f"{n}\n" for n in range(20)])
        self.assertTrue(flood.running)
        self.assertEqual(len(flood.wait().stdout_bytes), 5000000)

    def test_streams_signals_and_kill(self) -> None:
        box = self.open()
        cat = box.spawn(["cat"], stdin=True)
        output = cat.output()
        for part, text in ((b"a\xc3", "a"), (b"\xa9", "é")):
            cat.write(part)
            self.assertEqual(next(output).text, text)
        cat.signal(signal.SIGTERM)
        self.assertEqual((cat.wait().exit, cat.wait().cause), (143, "signal"))
        self.assertRaises(BrokenPipeError, cat.write, "late")
        sleeper = box.spawn(["sleep", "100"])
        sleeper.kill()
        self.assertEqual(sleeper.wait().cause, "cancelled")

    def test_a_terminal_is_resized(self) -> None:
        process = self.open().spawn(shell("stty size; read line; stty size"), terminal=(24, 80))
        self.assertIn("24 80", next(process.output()).text)
        process.resize(50, 132)
        process.write("\n")
        self.assertIn("50 132", process.wait().stdout)

    def test_two_sessions_publish_the_same_port(self) -> None:
        for box in [self.open(), self.open()]:
            next(box.spawn(["python3", "-c", SERVER]).output())
            with socket.create_connection(("127.0.0.1", box.port(3000))) as client:
                self.assertEqual(client.recv(5), b"hello")
            self.assertRaisesRegex(ValueError, "network.listen", box.port, 3001)

    def test_checked_input_comes_before_the_start(self) -> None:
        box = self.open(POLICY + 'input { reject = ["DROP"] }')
        cat = box.spawn(["cat"], stdin=True)
        cat.write("SELECT")
        cat.close_stdin()
        self.assertEqual(cat.wait().stdout, "SELECT")
        self.assertRaisesRegex(StartError, "input.reject", box.exec, ["cat"], input="DROP")
        self.assertRaises(PermissionError, box.files.write, "query", "DROP")


class Failures(Fixture):
    def test_a_refused_start_raises(self) -> None:
        self.assertRaisesRegex(StartError, "test.sbx:2", self.open, "nonsense = 1")
        self.assertRaisesRegex(StartError, "set SBXC", Sandbox, self.policy(), binary=self.base / "none")
        self.assertRaisesRegex(StartError, "protocol", Sandbox, self.policy(), binary="echo")
        box = self.open()
        for start in (box.exec, box.spawn):
            with self.assertRaises(StartError) as caught:
                start(["no-such-program"])
            self.assertEqual((caught.exception.exit, caught.exception.cause), (127, "not-found"))
        self.assertRaises(TypeError, box.exec, "ls -l")
        self.assertRaises(TypeError, box.exec, ["ls"], timeuot=1)
        self.assertRaises(ValueError, box.exec, ["ls"], timeout=0)
        self.assertRaises(ValueError, box.exec, ["ls"], labels={"a": "\ud800"})
        self.assertRaises(ValueError, box.exec, ["ls", "x" * (5 << 20)])
        self.assertEqual(box.exec(["true"]).exit, 0)

    def test_the_end_of_the_session_ends_its_commands(self) -> None:
        box = self.open()
        sleeper, result = box.spawn(["sleep", "100"]), box.close()
        assert result
        self.assertEqual((result.cause, result.run_id, sleeper.wait().cause), ("exit", box.id, "cancelled"))
        self.assertRaises(SessionEndedError, box.exec, ["true"])

    def test_an_expired_session_says_why(self) -> None:
        box = self.open(POLICY + 'quota { timeout = "2s" }')
        self.assertEqual(box.exec(["sleep", "100"]).cause, "timeout")
        box.close()
        self.assertRaisesRegex(SessionEndedError, "quota.timeout", box.files.list)

    def test_a_killed_supervisor_fails_the_waiting_calls(self) -> None:
        box = self.open()
        sleeper = box.spawn(["sleep", "100"])
        os.kill(box.pid, signal.SIGKILL)
        self.assertRaises(SessionEndedError, sleeper.wait)
        self.assertIsNone(box.close())
        # The next session removes the cgroups of the killed one.
        self.open()


class FileCalls(Fixture):
    def test_every_call(self) -> None:
        files, data = self.open().files, random.Random(2).randbytes(3 << 20)
        odd = os.fsdecode(b"a/\xff")
        files.write(odd, data, mode=0o600)
        self.assertEqual((files.read_bytes(odd), (self.workspace / odd).read_bytes()), (data, data))
        self.assertEqual([(f.name, f.size, f.mode) for f in files.list("a")], [(odd[2:], len(data), 0o600)])
        files.mkdir("b/c")
        files.write("empty", "")
        files.rename("empty", "b/c/moved")
        self.assertEqual((files.read("b/c/moved"), files.stat("b/c").type), ("", "directory"))
        self.assertAlmostEqual(files.stat("b").modified, time.time(), delta=600)
        files.remove("b", recursive=True)
        self.assertFalse((self.workspace / "b").exists())
        with self.assertRaises(OSError) as caught:
            files.read_bytes(odd, max_size=100)
        self.assertEqual(caught.exception.errno, errno.EFBIG)

    def test_errors_are_the_usual_subclasses(self) -> None:
        files = self.open().files
        self.assertRaisesRegex(FileNotFoundError, "'missing'", files.read, "missing")
        self.assertRaises(PermissionError, files.read, ".env")
        self.assertRaises(IsADirectoryError, files.read, ".")
        files.write("kept", "text")
        self.assertRaises(TypeError, files.write, "kept", 6)
        self.assertEqual(files.read("kept"), "text")


class Asyncio(Fixture, unittest.IsolatedAsyncioTestCase):
    async def test_commands_and_files(self) -> None:
        async with AsyncSandbox(self.policy(), workspace=self.workspace, audit=self.audit) as box:
            await box.files.write("in.txt", "é")
            self.assertEqual(await box.files.read("in.txt"), "é")
            results = await asyncio.gather(*(box.exec(["cat"], input=str(n)) for n in range(10)))
            self.assertEqual([result.stdout for result in results], [str(n) for n in range(10)])
            cat = await box.spawn(["cat"], stdin=True)
            await cat.write("one")
            cat.close_stdin()
            self.assertEqual([chunk.text async for chunk in cat.output()], ["one"])
            with self.assertRaises(FileNotFoundError):
                await box.files.stat("missing")

    async def test_cancelling_exec_ends_the_command(self) -> None:
        async with AsyncSandbox(self.policy(), workspace=self.workspace, audit=self.audit) as box, asyncio.timeout(60):
            task = asyncio.create_task(box.exec(["sleep", "100"]))
            while (await box.exec(shell(SLEEPERS))).stdout != "1\n":
                pass
            task.cancel()
            while (await box.exec(shell(SLEEPERS))).stdout != "0\n":
                pass
            self.assertTrue(task.cancelled())
