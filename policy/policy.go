// Package policy is the model of a sandbox policy. [Decider.Decide] defines what a policy
// means: lint, diff, tests, explanations and the runner all call it, and every artifact is
// generated from the same model. [Compare] and [Exceeds] find what one policy allows and
// another does not.
//
// In the model, a nil list means that the attribute is not set, and an empty list that it
// grants nothing. The JSON encoding preserves the difference.
package policy

import "time"

// Policy is one policy block, merged with everything that it extends.
type Policy struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Origin      Origin `json:"origin"`
	// Labels describe the policy, for example with its owner. They have no effect on what it allows.
	Labels map[string]string `json:"labels,omitempty"`
	// Parents lists all that the policy extends, directly or not, with each parent before its children.
	// A bundle keeps only their names.
	Parents []Parent `json:"parents,omitempty"`

	// Capabilities limits what the policy may grant. Shorthands are expanded.
	Capabilities []CapabilityRule `json:"capabilities,omitempty"`
	// Programs is nil when any program may be started.
	Programs  []Program `json:"programs,omitzero"`
	Isolation Isolation `json:"isolation"`
	// NoSystem drops the system base.
	NoSystem bool `json:"no_system,omitempty"`

	Paths    []PathRule          `json:"paths,omitempty"`
	Egress   []Egress            `json:"egress,omitempty"`
	Network  Network             `json:"network,omitzero"`
	Quotas   map[QuotaName]Limit `json:"quotas,omitempty"`
	Env      Env                 `json:"env,omitzero"`
	Secrets  []Secret            `json:"secrets,omitempty"`
	Syscalls Syscalls            `json:"syscalls,omitzero"`
	Input    *Input              `json:"input,omitempty"`
	Output   *Output             `json:"output,omitempty"`
	Pools    []Pool              `json:"pools,omitempty"`
	// Undo is nil if nothing is kept of what a run overwrites and deletes.
	Undo *Undo `json:"undo,omitempty"`

	Tests   []Test   `json:"tests,omitempty"`
	Waivers []Waiver `json:"waivers,omitempty"`

	// Variables are those of the file that declares the policy.
	Variables []Variable `json:"variables,omitempty"`
	// Unused lists that file's variables and locals that nothing refers to.
	Unused []Declaration `json:"-"`
	// HasParents reports whether the policy extends others than presets. A bundle does not keep it.
	HasParents bool `json:"-"`
}

// Parent is a policy or a preset that another policy extends.
type Parent struct {
	// Name is the name of a policy, which contains no slash, or that of a preset, such as std/repo.
	Name string `json:"name"`
	// Declared is the position of the parent's policy block.
	Declared Position `json:"-"`
	// Via is the first extends entry that names the parent.
	Via Position `json:"-"`
	// Waivers are those in the parent's block. They do not apply to the findings of its children.
	Waivers []Waiver `json:"-"`
}

// Program is an entry of programs: a bare name, looked up on PATH, or a [Path].
type Program struct {
	Name   string `json:"name"`
	Origin Origin `json:"origin"`
}

// Env describes the workload's environment, apart from the base variables.
type Env struct {
	Pass []EnvPattern `json:"pass,omitempty"`
	Set  []EnvValue   `json:"set,omitempty"`
}

// EnvPattern passes the caller's variables that match; * matches any text.
type EnvPattern struct {
	Pattern string `json:"pattern"`
	Origin  Origin `json:"origin"`
}

// EnvValue sets one variable. A leading ./ or ~/ is expanded at launch.
type EnvValue struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Origin Origin `json:"origin"`
}

// Secret is a credential that the egress proxy adds to requests, and that the workload
// never sees. Exactly one of Env, File and Command is its source.
type Secret struct {
	Name    string   `json:"name"`
	Env     string   `json:"env,omitempty"`
	File    Path     `json:"file,omitempty"`
	Command []string `json:"command,omitempty"`
	// Egress names the only rules that the secret is sent to.
	Egress []string `json:"egress"`
	// TTL is zero when the source is read once.
	TTL    time.Duration `json:"ttl,omitempty"`
	Origin Origin        `json:"origin"`
}

// Syscalls changes the default allowlist.
type Syscalls struct {
	Allow []SyscallRule `json:"allow,omitempty"`
	Deny  []SyscallRule `json:"deny,omitempty"`
}

// SyscallRule names a system call with its variants, or a group as @NAME.
type SyscallRule struct {
	Name   string `json:"name"`
	Origin Origin `json:"origin"`
}

// Input is checked before the workload sees it.
type Input struct {
	// MaxSize limits standard input, in bytes. Nil means no limit.
	MaxSize *Limit `json:"max_size,omitempty"`
	// Schema is the text of a JSON Schema for standard input.
	Schema string `json:"schema,omitempty"`
	// Reject lists RE2 expressions that the arguments and standard input must not match.
	Reject []string `json:"reject,omitempty"`
	Origin Origin   `json:"origin"`
}

// Stream is standard output or standard error.
type Stream string

// The streams that output.redact can name.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Output says which streams have credentials masked.
type Output struct {
	Redact []Stream `json:"redact"`
	Origin Origin   `json:"origin"`
}

// Pool limits the sandboxes that run at once, across all processes of one user and tenant.
// A zero Sandboxes or Memory means no limit. With a zero Wait, a full pool refuses at
// once.
type Pool struct {
	Name      string        `json:"name"`
	Sandboxes int           `json:"sandboxes,omitempty"`
	Memory    int64         `json:"memory,omitempty"`
	Wait      time.Duration `json:"wait,omitempty"`
	Origin    Origin        `json:"origin"`
}

// Undo keeps what a run overwrites and deletes in its write grants.
type Undo struct {
	// Keep is how long a run can be undone.
	Keep time.Duration `json:"keep"`
	// Size is the most that is kept of one run, in bytes.
	Size   int64  `json:"size"`
	Origin Origin `json:"origin"`
}

// Test is a named set of claims about the policy.
type Test struct {
	Name   string  `json:"name"`
	Claims []Claim `json:"claims"`
	Origin Origin  `json:"origin"`
	// Inherit means that the test must also hold in every policy that extends its own.
	Inherit bool `json:"inherit,omitempty"`
	// From names the parent that the test is inherited from. It is empty for the policy's own.
	From string `json:"from,omitempty"`
}

// Claim states the effect that an access must have.
type Claim struct {
	Access Access `json:"access"`
	Want   Effect `json:"want"`
	Origin Origin `json:"origin"`
}

// Waiver accepts a lint finding.
type Waiver struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	// Match limits the waiver to the finding with this witness.
	Match string `json:"match,omitempty"`
	// Expires is the last day on which the waiver applies, as YYYY-MM-DD.
	Expires string `json:"expires,omitempty"`
	Origin  Origin `json:"origin"`
}

// Variable records the value that a variable had, in HCL syntax.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Declaration names a variable (var.NAME) or a local (local.NAME).
type Declaration struct {
	Name   string
	Origin Origin
}
