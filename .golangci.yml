version: "2"
linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - gosec
    - intrange
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G204 # running a program that the operator names
        - G304 # opening a file that the operator names
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way: cmd -> extproc -> exchange -> policy -> rule -> store, mcp.
    depguard:
      rules:
        protobufs:
          files: ["!**/extproc/**", "!**/e2e/**"]
          deny:
            - {pkg: github.com/envoyproxy, desc: only extproc speaks Envoy's protocol}
        sdk:
          files: ["!**/cmd/internal/demo/**", "!**/cmd/internal/starter/**", "!**/e2e/**", "!$test"]
          deny:
            - {pkg: github.com/modelcontextprotocol, desc: "the SDK is for demo, init and the tests"}
        exchange:
          files: ["**/policy/**"]
          deny:
            - {pkg: mcplimit/extproc, desc: limits know nothing of the transport}
            - {pkg: mcplimit/envoy, desc: limits know nothing of the proxy}
            - {pkg: google.golang.org/grpc, desc: limits know nothing of the transport}
        policy:
          files: ["**/policy/**", "!**/engine/exchange/**"]
          deny:
            - {pkg: mcplimit/engine/exchange, desc: a policy does not know how it is enforced}
        contract:
          files: ["**/policy/**", "**/extproc/**", "!**/store/**", "!$test"]
          deny:
            - {pkg: mcplimit/store/embedded, desc: use the store's contract}
            - {pkg: mcplimit/store/valkey, desc: use the store's contract}
        rule:
          files: ["**/policy/rule/**", "**/policy/refusal/**", "**/policy/identity/**", "**/policy/conf/**"]
          deny:
            - {pkg: mcplimit/policy$, desc: the parts of a policy do not import the whole}
        store:
          files: ["**/store/**"]
          list-mode: lax
          allow: [mcplimit/store, mcplimit/internal/seeded, mcplimit/e2e/launch]
          deny:
            - {pkg: mcplimit/, desc: a store knows nothing of policies or MCP}
        protocol:
          files: ["**/internal/mcp/**", "**/internal/rawjson/**", "**/internal/fit/**", "**/internal/catalog/**"]
          deny:
            - {pkg: mcplimit/policy, desc: these packages know the protocol and no policy}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
