# The hooks run the sbxc on PATH. A change to one file can widen every policy that
# extends it, so lint and test take directories in args, and not the changed files.
- id: sbxc-lint
  name: sbxc lint
  description: Fails on sandbox policies with a high or critical finding.
  entry: sbxc lint
  language: system
  files: (\.sbx|\.sbxc\.hcl|sbxc\.lock)$
  pass_filenames: false
  args: [.]
- id: sbxc-test
  name: sbxc test
  description: Checks the claims in the test blocks of sandbox policies.
  entry: sbxc test
  language: system
  files: \.sbx$
  pass_filenames: false
  args: [.]
- id: sbxc-fmt
  name: sbxc fmt
  description: Puts sandbox policies in the canonical layout.
  entry: sbxc fmt
  language: system
  files: \.sbx$
