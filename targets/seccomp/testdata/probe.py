"""Makes calls that the filter checks, and prints each one's errno."""
import ctypes, errno, os, resource, socket, termios, threading

libc = ctypes.CDLL(None, use_errno=True)


def c(function, *args):
    if function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in args)) < 0:
        raise OSError(ctypes.get_errno(), "")


def thread():
    t = threading.Thread(target=int)
    t.start()
    t.join()


def fork():
    if os.fork() == 0:
        os._exit(0)
    os.wait()


PTRACE_PEEKDATA, CLONE_NEWUSER, AT_FDCWD, NETLINK_AUDIT = 2, 0x10000000, -100, 9
fd = os.open("file", os.O_CREAT | os.O_RDWR, 0o600)
for name, probe in {
    "fork": fork,
    "clone3": lambda: c(libc.syscall, 435, 0, 0),
    "openat2": lambda: c(libc.syscall, 437, 0, 0, 0, 0),
    "unknown": lambda: c(libc.syscall, 1000),
    "ptrace": lambda: c(libc.ptrace, PTRACE_PEEKDATA, 99999, 0, 0),
    "chmod": lambda: os.chmod("file", 0o755),
    "chmod-setuid": lambda: os.chmod("file", 0o4755),
    "fchmodat2-suid": lambda: c(libc.syscall, 452, AT_FDCWD, b"file", 0o4755, 0),
    "create": lambda: os.open("plain", os.O_CREAT, 0o755),
    "create-setgid": lambda: os.open("marked", os.O_CREAT, 0o2755),
    "inet": lambda: socket.socket(socket.AF_INET),
    "netlink-route": lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE),
    "netlink-audit": lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_AUDIT),
    "vsock": lambda: socket.socket(socket.AF_VSOCK),
    "ioctl": lambda: c(libc.ioctl, fd, termios.TIOCGWINSZ, 0),
    "tiocsti": lambda: c(libc.ioctl, fd, termios.TIOCSTI, 0),
    "tiocsti-high": lambda: c(libc.ioctl, fd, termios.TIOCSTI | 1 << 32, 0),
    "limit-own": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    "limit-read": lambda: resource.prlimit(os.getpid(), resource.RLIMIT_CORE),
    "limit-by-pid": lambda: resource.prlimit(os.getpid(), resource.RLIMIT_CORE, (0, 0)),
    "memfd": lambda: os.memfd_create("x"),
    "unshare": lambda: c(libc.unshare, CLONE_NEWUSER),
    # This is last because a joined thread lingers in the kernel, and unshare fails in a process that has one.
    "thread": thread,
}.items():
    try:
        probe()
        print(name, "ok")
    except OSError as e:
        print(name, errno.errorcode[e.errno])
