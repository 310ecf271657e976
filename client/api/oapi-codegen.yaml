package: api
output: api.gen.go
generate:
  models: true
  client: true
compatibility:
  always-prefix-enum-values: true
output-options:
  skip-prune: true
  skip-enum-validate: true
  nullable-type: true
  name-normalizer: ToCamelCaseWithInitialisms
  prefer-skip-optional-pointer: true
  prefer-skip-optional-pointer-with-omitzero: true
  # These do not exchange JSON.
  exclude-operation-ids: [publishRaw, getRawBody, streamMessages, streamGroup, getMetrics, getOpenApi]
  overlay:
    path: overlay.yaml
  # The stock client encodes with a process-wide codec that rewrites "<" in message
  # bodies, and exports several hundred names. Ours is one typed method for each operation.
  user-templates:
    client.tmpl: client.tmpl
    client-with-responses.tmpl: "{{\"\"}}\n"
    initiator.tmpl: "{{\"\"}}\n"
    request-bodies.tmpl: "{{\"\"}}\n"
