"""The program that the faults test kills, or whose session it kills. The arguments are a policy and a command."""

import contextlib
import sys

from sbxc import Sandbox, SessionEndedError, StartError

with contextlib.suppress(SessionEndedError, StartError), Sandbox(sys.argv[1]) as box:
    box.spawn(["yes", sys.argv[-1]])
    for _ in range(3):
        box.exec(sys.argv[2:])
        box.files.write("data", bytes(300_000))
        box.files.read_bytes("data")
