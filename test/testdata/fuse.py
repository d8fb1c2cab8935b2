"""Usage: fuse.py DIRECTORY fold|exact COMMAND...

Mounts a FUSE file system that holds one empty file, readme, and runs the command. With fold, names ignore case.
It must be started in a mount namespace of its own.
"""
import ctypes, errno, os, struct, subprocess, sys, threading

LOOKUP, FORGET, GETATTR, STATFS, INIT, OPENDIR, READDIR, RELEASEDIR, INTERRUPT, BATCH_FORGET = 1, 2, 3, 17, 26, 27, 28, 29, 36, 42
ROOT, README = 1, 2
directory, case, *command = sys.argv[1:]


def attributes(node):
    return struct.pack("6Q10I", node, *[0] * 8, 0o40755 if node == ROOT else 0o100644, 1, *[0] * 5)


def answer(opcode, node, body):
    if opcode == INIT:
        return struct.pack("4I2HI40x", 7, 31, 0, 0, 0, 0, 4096)
    if opcode == GETATTR:
        return bytes(16) + attributes(node)
    if opcode == LOOKUP:
        found = (body.lower() if case == "fold" else body) == b"readme\0"
        return struct.pack("Q32x", README) + attributes(README) if found else errno.ENOENT
    if opcode == READDIR:
        return b"" if struct.unpack_from("8xQ", body)[0] else struct.pack("2Q2I8s", README, 1, 6, 8, b"readme")
    return {STATFS: bytes(80), OPENDIR: bytes(16), RELEASEDIR: b""}.get(opcode, errno.ENOSYS)


def serve():
    while request := os.read(device, 1 << 16):
        opcode, unique, node = struct.unpack_from("4xI2Q", request)
        if opcode not in (FORGET, BATCH_FORGET, INTERRUPT):
            reply = answer(opcode, node, request[40:])
            error, reply = (reply, b"") if isinstance(reply, int) else (0, reply)
            os.write(device, struct.pack("IiQ", 16 + len(reply), -error, unique) + reply)


device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
if ctypes.CDLL(None, use_errno=True).mount(b"test", directory.encode(), b"fuse", 0, options.encode()):
    sys.exit("mount: " + os.strerror(ctypes.get_errno()))
threading.Thread(target=serve, daemon=True).start()
sys.exit(subprocess.call(command))
