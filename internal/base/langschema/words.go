package langschema

var capabilities = []Word{
	{"file_read", "permits `paths.read` and `paths.execute`"},
	{"file_write", "permits `paths.write`: reading, creating and changing"},
	{"file_delete", "permits removing and renaming in `paths.write`"},
	{"spawn_process", "permits child processes; threads need nothing"},
	{"environment_access", "permits `env.pass`"},
	{"network_read", "permits HTTP `GET`, `HEAD` and `OPTIONS`"},
	{"network_write", "permits every HTTP method, `protocol = \"tcp\"`, `network.listen` and `network.sockets`"},
	{"database_read", "permits `protocol = \"postgres\"`, for reading"},
	{"database_write", "permits `protocol = \"postgres\"`, also for writing"},
	{"cache_access", "permits `protocol = \"redis\"`"},
	{"queue_publish", "permits `protocol = \"nats\"`"},
	{"full_file", "is short for `file_read`, `file_write` and `file_delete`"},
	{"full_network", "is short for `network_read` and `network_write`"},
	{"read_only", "is short for `file_read`, `network_read` and `database_read`"},
}

var isolations = []Word{
	{"process", "namespaces, Landlock and seccomp on the host's kernel"},
	{"gvisor", "gVisor's kernel between the workload and the host's"},
	{"microvm", "a virtual machine with a kernel of its own"},
	{"wasm", "a WebAssembly module"},
}

var protocols = []Word{
	{"http", "HTTP, plain or over TLS"},
	{"tcp", "any bytes, which are not inspected"},
	{"postgres", "PostgreSQL's protocol"},
	{"redis", "Redis's protocol"},
	{"nats", "NATS's protocol"},
}

var streams = []Word{
	{"stdout", "standard output"},
	{"stderr", "standard error"},
}

// Presets lists the built-in policies, with what each provides.
var Presets = []Word{
	{"std/secrets", "denies `~/.ssh`, `~/.aws` and the other credential stores, browser profiles, shell histories, and `.env` with its usual variants and editors' backups"},
	{"std/repo", "protects what the host runs automatically: [git's hooks and settings](#git) in every repository of the workspace, hook managers, `.envrc`, and editors' and agents' settings. It also protects `.sbxc.hcl`, `sbxc.lock` and `.sbx`, in every directory of the workspace"},
	{"std/git", "the user's git settings, without the credential files; turns off credential helpers, signing and background work, and sets `push.default` to `current`"},
	{"std/go", "`/usr/local/go`, `~/sdk`, `~/go/bin`; module and build caches"},
	{"std/node", "Node from nvm or fnm, and globally installed packages; caches of npm, Yarn and pnpm"},
	{"std/python", "Python from pyenv or uv, and tools from pipx; caches of pip, uv and Poetry"},
	{"std/rust", "`~/.cargo/bin`, rustup's toolchains; Cargo's registry"},
	{"std/java", "JDKs, Maven and Gradle from SDKMAN or `/opt`; `~/.m2` and `~/.gradle`"},
	{"std/claude-code", "[Claude Code](agents.md), with settings and logins of its own, and with its own sandbox off"},
	{"std/codex", "[Codex](agents.md), with settings and logins of its own, and with its own sandbox off"},
	{"std/gemini-cli", "[Gemini CLI](agents.md), with settings and logins of its own, and with its own sandbox off"},
	{"std/opencode", "[opencode](agents.md), with settings and logins of its own, and with its own sandbox off"},
	{"std/browser", "[Chromium, Chrome and Edge](agents.md#browsers), with a profile of their own, and trust in the run's certificates"},
}
