version: "2"
run:
  # The heavy suites and the man page are checked too.
  build-tags: [agents, cluster, dist, manpage, microvm, qemu, toolchains]
linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [spelt, misspelt]
    errcheck:
      # A message that cannot be printed has nowhere else to go.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
  exclusions:
    rules:
      # Closing what was only read, or a connection that is done, loses nothing.
      - linters: [errcheck]
        text: 'Error return value of .*\.Close. is not checked'
      # Deprecated marks what embedders should leave alone. The module's own packages still use it.
      - linters: [staticcheck]
        text: 'SA1019: \(?\*?github\.com/sbxc/sbxc/'
