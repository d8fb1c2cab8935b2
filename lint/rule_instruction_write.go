package lint

import "github.com/sbxc/sbxc/policy"

var instructionWrite = rule{
	Rule: Rule{
		Name:     "instruction-write",
		Severity: Medium,
		Summary:  "The workload can write instructions for agents, or the list of code owners.",
		Why:      "An agent outside the sandbox follows those instructions, and the owners decide who must review a change.",
		Fix:      "Review the changes before you use them, or add these files to paths.protect.",
	},
	family: writeFamily,
	check:  checkInstructionWrite,
}

var instructionFiles = pathTable{rows: []sensitivePath{
	{"./AGENTS.md", "instructions for agents", ""},
	{"./AGENTS.override.md", "instructions for agents", ""},
	{"./CLAUDE.md", "instructions for agents", ""},
	{"./CLAUDE.local.md", "instructions for agents", ""},
	{"./GEMINI.md", "instructions for agents", ""},
	{"./.cursorrules", "instructions for agents", ""},
	{"./.windsurfrules", "instructions for agents", ""},
	{"./.windsurf/rules/", "instructions for agents", ""},
	{"./.clinerules", "instructions for agents", ""},
	{"./.roo/rules*/", "instructions for agents", ""},
	{"./.kiro/steering/", "instructions for agents", ""},
	{"./.junie/", "instructions for agents", ""},
	{"./.amazonq/rules/", "instructions for agents", ""},
	{"./.continue/rules/", "instructions for agents", ""},
	{"./.github/copilot-instructions.md", "instructions for agents", ""},
	{"./.github/instructions/", "instructions for agents", ""},
	{"./.github/prompts/", "instructions for agents", ""},
	{"./.github/agents/", "instructions for agents", ""},
	{"**/AGENTS.md", "instructions for agents", ""},
	{"**/CLAUDE.md", "instructions for agents", ""},
	{"**/GEMINI.md", "instructions for agents", ""},
	{"**/SKILL.md", "instructions for agents", ""},
	{"./CODEOWNERS", "code owners", ""},
	{"./.github/CODEOWNERS", "code owners", ""},
	{"./.gitlab/CODEOWNERS", "code owners", ""},
	{"**/CODEOWNERS", "code owners", ""},
}}

func checkInstructionWrite(a *analysis) []violation {
	return a.scan(&instructionFiles, policy.Write).violations("lets the workload change")
}
