package lint

import (
	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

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

var instructionFiles = pathTable{rows: []knownpaths.Row{
	{Path: "./AGENTS.md", Holds: "instructions for agents"},
	{Path: "./AGENTS.override.md", Holds: "instructions for agents"},
	{Path: "./CLAUDE.md", Holds: "instructions for agents"},
	{Path: "./CLAUDE.local.md", Holds: "instructions for agents"},
	{Path: "./GEMINI.md", Holds: "instructions for agents"},
	{Path: "./.cursorrules", Holds: "instructions for agents"},
	{Path: "./.windsurfrules", Holds: "instructions for agents"},
	{Path: "./.windsurf/rules/", Holds: "instructions for agents"},
	{Path: "./.clinerules", Holds: "instructions for agents"},
	{Path: "./.roo/rules*/", Holds: "instructions for agents"},
	{Path: "./.kiro/steering/", Holds: "instructions for agents"},
	{Path: "./.junie/", Holds: "instructions for agents"},
	{Path: "./.amazonq/rules/", Holds: "instructions for agents"},
	{Path: "./.continue/rules/", Holds: "instructions for agents"},
	{Path: "./.github/copilot-instructions.md", Holds: "instructions for agents"},
	{Path: "./.github/instructions/", Holds: "instructions for agents"},
	{Path: "./.github/prompts/", Holds: "instructions for agents"},
	{Path: "./.github/agents/", Holds: "instructions for agents"},
	{Path: "**/AGENTS.md", Holds: "instructions for agents"},
	{Path: "**/CLAUDE.md", Holds: "instructions for agents"},
	{Path: "**/GEMINI.md", Holds: "instructions for agents"},
	{Path: "**/SKILL.md", Holds: "instructions for agents"},
	{Path: "./CODEOWNERS", Holds: "code owners"},
	{Path: "./.github/CODEOWNERS", Holds: "code owners"},
	{Path: "./.gitlab/CODEOWNERS", Holds: "code owners"},
	{Path: "**/CODEOWNERS", Holds: "code owners"},
}}

func checkInstructionWrite(a *analysis) []violation {
	return a.scan(&instructionFiles, policy.Write).violations("lets the workload change")
}
