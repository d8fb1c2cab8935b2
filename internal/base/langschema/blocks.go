package langschema

// File is the top level of a policy file.
var File = Block{Blocks: []*Block{&policy, &variable, &locals}}

var policy = Block{
	Name: "policy", Label: "NAME",
	Doc: "A policy says what a workload may do. A file has one or more.",
	Attributes: []Attribute{
		{Name: "description", Example: `"Builds the site."`,
			Doc: "free text"},
		{Name: "labels", Example: `{ owner = "data" }`, Default: "none",
			Doc: "up to 32 keys with values, such as `{ owner = \"data\" }`, for reports, bundles and the [audit log](audit.md). They allow nothing"},
		{Name: "extends", Example: `["std/secrets"]`, Default: "none",
			Doc: "a list of `\"std/NAME\"`, `\"./base.sbx\"`, `\"./base.sbx:NAME\"`, or names of policies in this file"},
		{Name: "capabilities", Example: `["file_read"]`, Default: "none", Words: capabilities, Noun: "capability",
			Doc: "the [kinds of grant](#capabilities) that the policy may make"},
		{Name: "programs", Example: `["python3"]`, Default: "any",
			Doc: "the only files that may be started, by name on `PATH` or by path; `[]` allows none"},
		{Name: "isolation", Example: `"gvisor"`, Default: "`process`", Words: isolations, Noun: "isolation",
			Doc: "the weakest acceptable isolation: `process`, `gvisor`, `microvm` in rising order, or `wasm`"},
		{Name: "system", Example: "false", Default: "`true`",
			Doc: "`false` drops the [system base](#the-system-base)"},
	},
	Blocks: []*Block{&paths, &egress, &network, &quota, &undo, &env, &secret, &syscalls, &input, &output, &pool, &test, &waive},
}

var paths = Block{
	Name: "paths",
	Doc:  "Each list of `paths` has its effect on a path and everything beneath it.",
	Attributes: []Attribute{
		{Name: "read", Example: `["./docs"]`,
			Doc: "can be read"},
		{Name: "write", Example: `["./out/"]`,
			Doc: "can be read and changed"},
		{Name: "execute", Example: `["./bin"]`,
			Doc: "can be read, run and mapped as code; `read` and `write` do not allow that"},
		{Name: "scratch", Example: `["/work/"]`,
			Doc: "is private, starts empty, and is gone after the run"},
		{Name: "state", Example: `["~/.npm"]`,
			Doc: "is private, and is kept for the next run of [this policy, in this workspace, for this tenant](running.md#state)"},
		{Name: "protect", Example: `["./Makefile"]`,
			Doc: "cannot be created, changed or deleted, even beneath `write`"},
		{Name: "deny", Example: `["**/*.pem"]`,
			Doc: "as `protect`, and cannot be opened at all"},
		{Name: "blank", Example: `["**/.env"]`,
			Doc: "as `deny`, but a file opens and reads as empty; it wins where both match"},
		{Name: "except", Example: `["./.env.test"]`,
			Doc: "is exempt from the policy's own `protect`, `deny` and `blank` entries; see [`except`](#except)"},
		{Name: "approve", Example: `["./migrations"]`,
			Doc: "can be changed only after [the approver](review.md#approving-a-change) agrees, once for each path and run"},
		{Name: "git", Example: `["./"]`,
			Doc: "is under [git's rules](#git), so no change makes the host's git run a new command"},
	},
}

var egress = Block{
	Name: "egress", Label: "NAME",
	Doc: "An egress rule lets the workload connect to some hosts.",
	Attributes: []Attribute{
		{Name: "hosts", Example: `["api.example.com"]`, Required: true,
			Doc: "names, `*.example.com` (any depth, but not `example.com`), `*`, addresses, CIDRs, `localhost`"},
		{Name: "protocol", Example: `"postgres"`, Default: "`http`", Words: protocols, Noun: "protocol",
			Doc: "`http` (plain or TLS), `tcp`, `postgres`, `redis`, `nats`"},
		{Name: "ports", Example: "[8443]", Default: "443, 5432, 6379 or 4222 by protocol; required for `tcp`",
			Doc: "numbers, or ranges such as `\"8000-8100\"`"},
		{Name: "methods", Example: `["GET"]`, Default: "all that the capabilities allow",
			Doc: "HTTP methods"},
		{Name: "paths", Example: `["/v1/**"]`, Default: "all",
			Doc: "URL paths, with `*` and `**`; the query is ignored"},
		{Name: "subjects", Example: `["jobs.>"]`, Default: "all",
			Doc: "NATS subjects to publish to, with `*` and `>`"},
		{Name: "private", Example: "true", Default: "`false`",
			Doc: "`true` lets the names resolve to private and loopback addresses"},
		{Name: "approve", Example: "true", Default: "`false`",
			Doc: "`true` requires a person's approval first"},
	},
}

var network = Block{
	Name: "network",
	Doc:  "The `network` block holds what belongs to no egress rule.",
	Attributes: []Attribute{
		{Name: "deny", Example: `["uploads.example.com"]`,
			Doc: "hosts, as in `egress`, that are blocked whatever the rules grant. It overrides `approve`, which overrides a plain allow"},
		{Name: "listen", Example: "[3000]",
			Doc: "ports to publish on the host's loopback. None may also be granted on `localhost`"},
		{Name: "sockets", Example: `["/run/app.sock"]`,
			Doc: "Unix sockets of the host that may be connected to"},
	},
}

var secret = Block{
	Name: "secret", Label: "NAME",
	Doc: "The workload finds a placeholder in the variable `NAME`, and the *egress proxy*, which carries all of the sandbox's outgoing traffic, replaces it with the real value. A secret has one source: `env`, `file` or `command`. See [Secrets](secrets.md).",
	Attributes: []Attribute{
		{Name: "env", Example: `"API_KEY"`,
			Doc: "the name of the caller's variable that holds the value"},
		{Name: "file", Example: `"~/.config/app/token"`,
			Doc: "the path of the file that holds the value"},
		{Name: "command", Example: `["gh", "auth", "token"]`,
			Doc: "a command that prints the value, such as `[\"gh\", \"auth\", \"token\"]`"},
		{Name: "egress", Example: `["RULE"]`, Required: true,
			Doc: "the names of the only rules that it is sent to; not `tcp` rules"},
		{Name: "ttl", Example: `"15m"`, Default: "it is read once",
			Doc: "how long before the source is read again"},
	},
}

var quota = Block{
	Name: "quota",
	Doc:  "A quota limits what the whole sandbox may use.",
	Attributes: []Attribute{
		{Name: "memory", Example: `"1GiB"`, Default: "`\"512MiB\"`",
			Doc: "memory, scratch included"},
		{Name: "cpu", Example: "2", Default: "`1`",
			Doc: "cores, such as `0.5`"},
		{Name: "timeout", Example: `"10m"`, Default: "`\"60s\"`",
			Doc: "how long the run lasts"},
		{Name: "processes", Example: "512", Default: "`256`",
			Doc: "processes and threads"},
		{Name: "open_files", Example: "4096", Default: "`1024`",
			Doc: "descriptors of a process"},
		{Name: "file_size", Example: `"1GiB"`, Default: "`\"256MiB\"`",
			Doc: "the size of one file"},
		{Name: "scratch", Example: `"1GiB"`, Default: "`\"256MiB\"`",
			Doc: "the size of all scratch together"},
		{Name: "disk", Example: `"2GiB"`, Default: "unlimited",
			Doc: "what a run adds to its `write` and `state` paths; it is sampled, so a run can [overshoot](running.md#the-disk-quota)"},
		{Name: "output", Example: `"10MB"`, Default: "unlimited",
			Doc: "bytes of standard output and error"},
		{Name: "disk_read", Example: `"10MB/s"`, Default: "unlimited",
			Doc: "the rate of reading, such as `\"10MB/s\"`"},
		{Name: "disk_write", Example: `"10MB/s"`, Default: "unlimited",
			Doc: "the rate of writing"},
		{Name: "connections", Example: "16", Default: "`64`",
			Doc: "connections at once"},
		{Name: "connect_timeout", Example: `"5s"`, Default: "`\"30s\"`",
			Doc: "the time to open one connection"},
		{Name: "upload", Example: `"10MB"`, Default: "unlimited",
			Doc: "bytes sent over the whole run"},
		{Name: "download", Example: `"1GB"`, Default: "unlimited",
			Doc: "bytes received over the whole run"},
	},
}

var undo = Block{
	Name: "undo",
	Doc:  "With this block, even an empty one, a run keeps what it overwrites and deletes in its `write` paths. `sbxc changes` lists it, and `sbxc undo` restores it. See [Undo](undo.md).",
	Attributes: []Attribute{
		{Name: "keep", Example: `"1d"`, Default: "`\"7d\"`",
			Doc: "how long a run can be undone"},
		{Name: "size", Example: `"1GiB"`, Default: "`\"2GiB\"`",
			Doc: "how much one run keeps; past it, sbxc says once that the run cannot be fully undone"},
	},
}

var env = Block{
	Name: "env",
	Doc:  "The workload's environment contains `HOME`, `TERM`, `LANG`, `TMPDIR` and `PATH`, plus what `env` adds.",
	Attributes: []Attribute{
		{Name: "pass", Example: `["CI", "LC_*"]`,
			Doc: "the caller's variables to pass on; `*` matches any text"},
		{Name: "set", Example: `{ OUT = "./out" }`,
			Doc: "variables with their values. A leading `./` or `~/`, and any `file://~/`, is expanded at launch"},
	},
}

var syscalls = Block{
	Name: "syscalls",
	Doc:  "The `syscalls` block changes the [default allowlist](syscalls.md).",
	Attributes: []Attribute{
		{Name: "allow", Example: `["@debug"]`,
			Doc: "more system calls, by name or as `@GROUP`. A name covers its variants"},
		{Name: "deny", Example: `["chmod"]`,
			Doc: "system calls that are refused, whatever allows them. `=NAME` is that call without its variants"},
	},
}

var input = Block{
	Name: "input",
	Doc:  "The `input` block has [input](input-output.md) checked before the workload sees it.",
	Attributes: []Attribute{
		{Name: "max_size", Example: `"100KB"`, Default: "unlimited",
			Doc: "the size of standard input"},
		{Name: "schema", Example: `"./args.json"`, Default: "none",
			Doc: "a JSON Schema file for standard input, in which every `$ref` must start with `#`"},
		{Name: "reject", Example: `["DROP TABLE"]`, Default: "none",
			Doc: "RE2 expressions that the arguments and standard input must not match"},
	},
}

var output = Block{
	Name: "output",
	Doc:  "The `output` block filters the workload's [output](input-output.md).",
	Attributes: []Attribute{
		{Name: "redact", Example: `["stdout", "stderr"]`, Words: streams, Noun: "stream",
			Doc: "the streams in which credentials are masked: `stdout`, `stderr`"},
	},
}

var pool = Block{
	Name: "pool", Label: "NAME",
	Doc: "A [pool](input-output.md#pools) limits all the sandboxes of one user and tenant together.",
	Attributes: []Attribute{
		{Name: "sandboxes", Example: "5", Default: "unlimited",
			Doc: "how many run at once"},
		{Name: "memory", Example: `"2GiB"`, Default: "unlimited",
			Doc: "the sum of their `quota.memory`"},
		{Name: "wait", Example: `"30s"`, Default: "it is refused at once",
			Doc: "how long a run waits while the pool is full"},
	},
}

var test = Block{
	Name: "test", Label: "NAME",
	Doc: "A test lists claims, in [the access notation](#the-access-notation), that `sbxc test` checks.",
	Attributes: []Attribute{
		{Name: "allow", Example: `["read /usr/bin/env"]`,
			Doc: "accesses that must be allowed"},
		{Name: "deny", Example: `["read ~/.ssh/id_ed25519"]`,
			Doc: "accesses that must be denied"},
		{Name: "ask", Example: `["write ./migrations/1.sql"]`,
			Doc: "accesses that must need approval"},
		{Name: "inherit", Example: "true", Default: "`false`",
			Doc: "`true` also checks the claims in every policy that extends this one"},
	},
}

var waive = Block{
	Name: "waive", Label: "RULE",
	Doc: "A waiver accepts the findings of one rule of [`sbxc lint`](lint.md).",
	Attributes: []Attribute{
		{Name: "reason", Example: `"Why this is acceptable."`, Required: true,
			Doc: "why the finding is acceptable"},
		{Name: "match", Example: `"read ./.env"`, Default: "every finding of the rule",
			Doc: "the one finding to accept, as lint prints it"},
		{Name: "expires", Example: `"2030-06-30"`, Default: "never",
			Doc: "the last day, in UTC, on which it applies, as `\"YYYY-MM-DD\"`"},
	},
}

var variable = Block{
	Name: "variable", Label: "NAME",
	Doc: "A variable is a value that the command line or a child policy can set. Expressions refer to it as `var.NAME`.",
	Attributes: []Attribute{
		{Name: "type", Example: "list(string)", Default: "any",
			Doc: "a type, such as `string`, `number`, `bool` or `list(string)`"},
		{Name: "default", Example: `"eu"`, Default: "a value must be given",
			Doc: "the value if none is given"},
		{Name: "description", Example: `"Where the API may be called."`,
			Doc: "free text"},
	},
	Blocks: []*Block{&validation},
}

var validation = Block{
	Name: "validation", Repeated: true,
	Doc: "A variable can have any number of `validation` blocks. They can refer to any variable or local.",
	Attributes: []Attribute{
		{Name: "condition", Example: "true", Required: true,
			Doc: "an expression; if it is false, the file does not load"},
		{Name: "error_message", Example: `"What the value must be."`, Required: true,
			Doc: "the text that the error quotes"},
	},
}

var locals = Block{
	Name: "locals", Repeated: true, Open: true,
	Doc: "Each attribute of a `locals` block names a value. Expressions refer to it as `local.NAME`.",
}

// Dynamic generates blocks of the kind that its label names. Its content has the schema of that kind.
var Dynamic = Block{
	Name: "dynamic", Label: "KIND",
	Doc: "As in Terraform, a `dynamic` block repeats its `content` block for each element of `for_each`.",
	Attributes: []Attribute{
		{Name: "for_each", Example: `["a"]`, Required: true,
			Doc: "a list, a set or an object. The element is `KIND.value`, and its index or key is `KIND.key`"},
		{Name: "labels", Example: "[egress.key]",
			Doc: "the name of a block that takes one"},
		{Name: "iterator", Example: "item",
			Doc: "the name that replaces `KIND`"},
	},
	Blocks: []*Block{&content},
}

var content = Block{
	Name: "content",
	Doc:  "The body of each generated block.",
}
