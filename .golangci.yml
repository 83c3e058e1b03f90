version: "2"

run:
  timeout: 10m
  build-tags: [archive, faults, browser, interop]

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - gosec
    - intrange
    - misspell
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - thelper
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        gateway:
          files: ["**/gateway/**", "!$test"]
          deny:
            - pkg: github.com/flightrec/flightrec/recorder
              desc: a gateway talks to NATS alone
        recorder:
          files: ["**/recorder/**", "!$test"]
          deny:
            - pkg: github.com/flightrec/flightrec/gateway
              desc: the two halves share only what is in internal/
        console:
          files: ["**/recorder/console/**", "!$test"]
          list-mode: lax
          allow: [github.com/flightrec/flightrec/recorder/console]
          deny:
            - pkg: github.com/flightrec/flightrec/recorder
              desc: the console is a client of the API
            - pkg: github.com/flightrec/flightrec/internal/approvals
              desc: the console is a client of the API
            - pkg: github.com/flightrec/flightrec/internal/pins
              desc: the console is a client of the API
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback
    gocognit:
      min-complexity: 35
    gosec:
      excludes:
        - G104 # Unchecked errors are errcheck's job.
        - G115 # Positions and counters cross between uint64 and Postgres's bigint throughout.
        - G204 # The operator names the commands to run,
        - G304 # and the files to read.
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
      allow-unused: false
    thelper:
      test: {begin: false}
      benchmark: {begin: false}
      tb: {begin: false}
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests hold made-up secrets and seeded random numbers.
      - path: (_test\.go|^test/)
        linters: [gosec]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/flightrec/flightrec]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
