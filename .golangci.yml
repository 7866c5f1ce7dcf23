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
    # Each top-level folder imports only those after it in this list:
    # cmd, extproc, envoy, service, engine, policy, store, internal. Tests may import any.
    depguard:
      rules:
        floor-extproc:
          files: ["${base-path}/extproc/**", "!$test"]
          list-mode: lax
          allow: [mcplimit/extproc, mcplimit/envoy, mcplimit/service, mcplimit/engine, mcplimit/policy, mcplimit/store, mcplimit/internal]
          deny:
            - {pkg: mcplimit/, desc: extproc imports only the floors below it}
        floor-envoy:
          files: ["${base-path}/envoy/**", "!$test"]
          list-mode: lax
          allow: [mcplimit/envoy, mcplimit/service, mcplimit/engine, mcplimit/policy, mcplimit/store, mcplimit/internal]
          deny:
            - {pkg: mcplimit/, desc: envoy imports only the floors below it}
        floor-service:
          files: ["${base-path}/service/**", "!$test"]
          list-mode: lax
          allow: [mcplimit/service, mcplimit/engine, mcplimit/policy, mcplimit/store, mcplimit/internal]
          deny:
            - {pkg: mcplimit/, desc: service imports only the floors below it}
        floor-engine:
          files: ["${base-path}/engine/**", "!$test"]
          list-mode: lax
          allow: [mcplimit/engine, mcplimit/policy, mcplimit/store, mcplimit/internal]
          deny:
            - {pkg: mcplimit/, desc: engine imports only the floors below it}
        floor-policy:
          files: ["${base-path}/policy/**", "!$test"]
          list-mode: lax
          allow: [mcplimit/policy, mcplimit/store, mcplimit/internal]
          deny:
            - {pkg: mcplimit/, desc: policy imports only the floors below it}
        floor-store:
          files: ["${base-path}/store/**", "!$test", "!${base-path}/store/valkey/valkeytest/**"]
          list-mode: lax
          allow: [mcplimit/store, mcplimit/internal]
          deny:
            - {pkg: mcplimit/, desc: store imports only the floors below it}
        floor-internal:
          files: ["${base-path}/internal/**", "!$test"]
          list-mode: lax
          allow: [mcplimit/internal]
          deny:
            - {pkg: mcplimit/, desc: internal imports only the floors below it}
        transport:
          files: ["!${base-path}/extproc/**", "!${base-path}/e2e/**"]
          deny:
            - {pkg: github.com/envoyproxy/go-control-plane, desc: only extproc speaks Envoy's protocol}
            - {pkg: google.golang.org/grpc, desc: only extproc speaks gRPC}
        signals:
          files: ["!${base-path}/cmd/**", "!${base-path}/e2e/**", "!$test"]
          deny:
            - {pkg: os/signal, desc: a service may run inside a process that is not ours}
        telemetry:
          files: ["!${base-path}/service/**", "!${base-path}/e2e/**", "!$test"]
          deny:
            - {pkg: github.com/prometheus, desc: report to the engine's observer}
            - {pkg: go.opentelemetry.io, desc: report to the engine's observer}
        sdk:
          files: ["!**/cmd/internal/demo/**", "!**/cmd/internal/starter/**", "!**/e2e/**", "!$test"]
          deny:
            - {pkg: github.com/modelcontextprotocol, desc: "the SDK is for demo, init and the tests"}
        store-contract:
          files: ["${base-path}/policy/**", "${base-path}/engine/**", "${base-path}/extproc/**", "!${base-path}/engine/simulate/**", "!$test"]
          deny:
            - {pkg: mcplimit/store/embedded, desc: use the store's contract}
            - {pkg: mcplimit/store/valkey, desc: use the store's contract}
        parts-of-a-policy:
          files: ["${base-path}/policy/*/**", "!${base-path}/policy/provision/**", "!$test"]
          deny:
            - {pkg: mcplimit/policy$, desc: the parts of a policy do not import the whole}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
