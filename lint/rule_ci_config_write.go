package lint

import (
	"slices"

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

var buildFiles = pathTable{rows: []sensitivePath{
	{"./.github/workflows/", "CI workflows", "ci.yml"},
	{"./.github/actions/", "CI workflows", ""},
	{"./.gitlab-ci.yml", "CI workflows", ""},
	{"./.circleci/", "CI workflows", "config.yml"},
	{"./.buildkite/", "CI workflows", "pipeline.yml"},
	{"./Jenkinsfile", "CI workflows", ""},
	{"./azure-pipelines.yml", "CI workflows", ""},
	{"./bitbucket-pipelines.yml", "CI workflows", ""},
	{"./Makefile", "build scripts", ""},
	{"./package.json", "build scripts", ""},
	{"./pyproject.toml", "build scripts", ""},
	{"./setup.py", "build scripts", ""},
	{"./build.rs", "build scripts", ""},
	{"./build.gradle", "build scripts", ""},
	{"./pom.xml", "build scripts", ""},
}}

func checkCIConfigWrite(a *analysis) []violation {
	policies := map[cause]bool{}
	for _, v := range checkPolicyWrite(a) {
		policies[v.cause] = true
	}
	var s scanResult
	for _, e := range a.scan(&buildFiles, policy.Write).exposures {
		if policies[e.cause] {
			e.descriptions = append(slices.Clip(e.descriptions), "other policies")
		}
		s.exposures = append(s.exposures, e)
	}
	return s.violations("lets the workload change")
}
