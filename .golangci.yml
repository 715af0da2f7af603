version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    # Imports point one way: cli -> node -> admin -> the rest -> config -> platform.
    depguard:
      rules:
        below-cli:
          list-mode: lax
          files: ['**/proxy/internal/**', '!$test']
          deny:
            - pkg: github.com/tidegate/tidegate/proxy/cli
        below-node:
          list-mode: lax
          files: ['**/proxy/internal/**', '!**/proxy/internal/node/**', '!$test']
          deny:
            - pkg: github.com/tidegate/tidegate/proxy/internal/node
        below-admin:
          list-mode: lax
          files: ['**/proxy/internal/**', '!**/proxy/internal/node/**', '!**/proxy/internal/admin/**', '!$test']
          deny:
            - pkg: github.com/tidegate/tidegate/proxy/internal/admin/
        admission:
          list-mode: lax
          files: ['**/proxy/internal/admission/**', '!$test']
          deny:
            - pkg: github.com/tidegate/tidegate/proxy/internal/config
            - pkg: github.com/tidegate/tidegate/proxy/internal/cluster
            - pkg: github.com/redis/go-redis
            - pkg: github.com/BurntSushi/toml
        config:
          list-mode: lax
          files: ['**/proxy/internal/config/**', '!$test']
          allow:
            - github.com/tidegate/tidegate/proxy/internal/config
            - github.com/tidegate/tidegate/proxy/internal/platform
            - github.com/tidegate/tidegate/proxy/internal/dataplane/exchange
            - github.com/tidegate/tidegate/proxy/internal/monitoring/event
          deny:
            - pkg: github.com/tidegate/tidegate/proxy/internal
        platform-and-leaves:
          list-mode: lax
          files: ['**/proxy/internal/platform/**', '**/dataplane/exchange/**', '**/monitoring/event/**', '**/monitoring/gauge/**', '!$test']
          allow:
            - github.com/tidegate/tidegate/proxy/internal/platform
          deny:
            - pkg: github.com/tidegate/tidegate/proxy/internal
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/tidegate/tidegate
