overlay: 1.0.0
info:
  title: Go types
  version: 1.0.0
actions:
  # Optional fields are plain values, except where zero differs from absent.
  - target: $.components.schemas['Message','Published'].properties['queue','offset']
    update: { x-go-type-skip-optional-pointer: false }
  - target: $.components.schemas.Message.properties.priority
    update: { x-go-type-skip-optional-pointer: false }
  - target: $.components.schemas.Consumer.properties.lag
    update: { x-go-type-skip-optional-pointer: false }
  - target: $.components.schemas.Usage.properties['publish_rate','stored_bytes']
    update: { x-go-type-skip-optional-pointer: false }
  - target: $.components.schemas['Namespace','Identity'].properties.usage
    update: { x-go-type-skip-optional-pointer: false }
  - target: $.components.schemas.NamespaceSettings.properties.quotas
    update: { x-go-type-skip-optional-pointer: false }
  - target: $.components.schemas.*.properties.ids
    update: { x-go-name: IDs }
  - target: $.components.schemas.DeadLetterSelection.properties.error_equals
    update: { x-go-type-skip-optional-pointer: false }
  - target: $.paths.*.get.parameters[?(@.name == 'error_equals')]
    update: { x-go-type-skip-optional-pointer: false }
  # A ProblemCode holds any string, so it takes the codes of later releases too.
  - target: $.components.schemas.Problem.properties.code
    update: { x-go-type: ProblemCode }
  - target: $.components.schemas.Received.properties.stale.items
    update: { x-go-type: any }
  # ReleaseMessages, in release.go, takes Receipts, which have no delay.
  - target: $.paths['/v1/topics/{topic}/groups/{group}/release'].post
    update: { operationId: releaseMessagesAfter }
  # The released Put methods take no parameters. The Create methods, in create.go, send this one.
  - target: $.paths.*.put.parameters
    remove: true
