version: "2"

run:
  build-tags: [e2e]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - golang.org/x/sys/unix.Close
        - syscall.Close
    gocognit:
      min-complexity: 30
    misspell:
      ignore-rules: [importas] # One of execline's programs.
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    # Leaves out unchecked Close, Flush, Remove and printing.
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [bodyclose, gocognit]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [hermes-supervisor]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
