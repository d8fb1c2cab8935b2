package lint

import (
	"slices"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var ciConfigWrite = rule{
	Rule: Rule{
		Name:     "ci-config-write",
		Severity: Medium,
		Summary:  "The workload can write CI workflows or build scripts.",
		Why:      "They run with CI's secrets once they are pushed, or as the user in the next build outside the sandbox.",
		Fix:      "Review the changes before you push or build them, or add these files to paths.protect.",
	},
	family: writeFamily,
	check:  checkCIConfigWrite,
}

var buildFiles = pathTable{rows: []knownpaths.Row{
	{Path: "./.github/workflows/", Holds: "CI workflows", Example: "ci.yml"},
	{Path: "./.github/actions/", Holds: "CI workflows"},
	{Path: "./.gitlab-ci.yml", Holds: "CI workflows"},
	{Path: "./.circleci/", Holds: "CI workflows", Example: "config.yml"},
	{Path: "./.buildkite/", Holds: "CI workflows", Example: "pipeline.yml"},
	{Path: "./Jenkinsfile", Holds: "CI workflows"},
	{Path: "./azure-pipelines.yml", Holds: "CI workflows"},
	{Path: "./bitbucket-pipelines.yml", Holds: "CI workflows"},
	{Path: "./Makefile", Holds: "build scripts"},
	{Path: "./package.json", Holds: "build scripts"},
	{Path: "./pyproject.toml", Holds: "build scripts"},
	{Path: "./setup.py", Holds: "build scripts"},
	{Path: "./build.rs", Holds: "build scripts"},
	{Path: "./build.gradle", Holds: "build scripts"},
	{Path: "./pom.xml", Holds: "build scripts"},
}}

func checkCIConfigWrite(a *analysis) []violation {
	policies := map[cause]bool{}
	for _, v := range checkPolicyWrite(a) {
		policies[v.cause] = true
	}
	s := scanResult{listFormatter: &a.listFormatter}
	for _, e := range a.scan(&buildFiles, policy.Write).exposures {
		if policies[e.cause] {
			e.descriptions = append(slices.Clip(e.descriptions), "other policies")
		}
		s.exposures = append(s.exposures, e)
	}
	return s.violations("lets the workload change")
}
