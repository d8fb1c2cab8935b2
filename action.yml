name: sbxc lint
description: Fails a pull request whose sandbox policies are dangerous, wider than before, or beyond a boundary.

inputs:
  paths:
    description: Policy files, directories and bundles, one on each line.
    default: .
  base:
    description: The git revision that access may not widen from. Empty skips the comparison.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  boundary:
    description: A policy that no other may exceed. The default is that of the configuration.
    default: ""
  fail-on:
    description: The lowest severity that fails the check. One of critical, high, medium and low. The default is that of the configuration, or high.
    default: ""
  config:
    description: The configuration file. The default is .sbxc.hcl.
    default: ""
  vars:
    description: Values for the policies' variables, one NAME=VALUE on each line.
    default: ""
  var-files:
    description: Variable files, one on each line.
    default: ""
  sarif-file:
    description: Where to write a SARIF report as well.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false
    - name: Build sbxc
      shell: bash
      working-directory: ${{ github.action_path }}
      # libseccomp is needed only to check a bundle's seccomp filters.
      run: |
        pkg-config --exists libseccomp 2>/dev/null || export CGO_ENABLED=0
        GOWORK=off go build -buildvcs=false -o "$RUNNER_TEMP/sbxc" ./cmd/sbxc
    # The inputs are passed as environment variables, so that the shell never reads them as code.
    - name: Lint the policies
      shell: bash
      env:
        SBXC: ${{ runner.temp }}/sbxc
        SBXC_PATHS: ${{ inputs.paths }}
        SBXC_BASE: ${{ inputs.base }}
        SBXC_BOUNDARY: ${{ inputs.boundary }}
        SBXC_FAIL_ON: ${{ inputs.fail-on }}
        SBXC_CONFIG: ${{ inputs.config }}
        SBXC_VARS: ${{ inputs.vars }}
        SBXC_VAR_FILES: ${{ inputs.var-files }}
        SBXC_SARIF_FILE: ${{ inputs.sarif-file }}
      run: bash "$GITHUB_ACTION_PATH/scripts/github-action"
