package policy

import "slices"

// binDirs contain the system's programs. If programs is set, they show only what it lists.
var binDirs = []Path{"/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", "/bin", "/sbin"}

// BinFolders lists the directories in which unlisted programs are hidden.
//
// Deprecated: BinFolders is an implementation detail of the runner. Use [Decider.Decide]
// to learn whether a program can be read or started.
func BinFolders() []Path { return slices.Clone(binDirs) }

// systemBase is the set of grants that lets an empty policy run the system's programs. It
// names only parts of /usr, because /usr/src and /usr/local/etc contain users' own files.
var systemBase = slices.Concat(
	system(BackedByHost, MayRead|MayExecute, binDirs...),
	system(BackedByHost, MayRead|MayExecute,
		"/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/libx32", "/usr/libexec", "/usr/share",
		"/usr/local/lib", "/usr/local/lib64", "/usr/local/libexec", "/usr/local/share",
		"/lib", "/lib32", "/lib64", "/libx32"),
	system(BackedByHost, MayRead,
		"/usr/include", "/usr/local/include",
		"/etc/alternatives", "/etc/ld.so.cache", "/etc/services", "/etc/protocols",
		"/etc/localtime", "/etc/timezone", "/etc/os-release", "/etc/mime.types", "/etc/terminfo", "/etc/java-*",
		"/etc/fonts", "/var/cache/fontconfig",
		"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates/extracted",
		"/etc/pki/tls/certs", "/etc/pki/tls/openssl.cnf", "/etc/pki/ca-trust/extracted", "/etc/crypto-policies",
		"/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage"),
	system(BackedByRunner, MayRead, "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf"),
	system(BackedByProc, MayRead, "/proc"),
	system(BackedByCgroup, MayRead, "/sys/fs/cgroup"),
	system(BackedByNothing, 0, "/dev"),
	system(BackedByHost, MayRead|MayWrite, "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"),
	system(BackedByRunner, MayRead|MayWrite, "/dev/ptmx", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/console"),
	system(BackedByPts, MayRead|MayWrite, "/dev/pts"),
	system(BackedByScratch, 0, "/tmp", "/var/tmp", "/dev/shm", "~/.cache"),
)

func system(backing Backing, rights Rights, paths ...Path) []Grant {
	grants := make([]Grant, len(paths))
	for i, path := range paths {
		grants[i] = Grant{Path: path, Backing: backing, Rights: rights, System: true}
	}
	return grants
}

func appendSystemBase(grants []Grant, scratch Rights) []Grant {
	for _, grant := range systemBase {
		if grant.Backing == BackedByScratch {
			grant.Rights = scratch
		}
		grants = append(grants, grant)
	}
	return grants
}
