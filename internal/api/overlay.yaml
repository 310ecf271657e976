overlay: 1.0.0
info:
  title: The server's types
  version: 1.0.0
actions:
  # Replies write every time.Time in UTC, and these keep their own zone.
  - target: $.components.schemas.Schedule.properties.upcoming.items
    update: { x-go-type: string }
  # The contract leaves a code open to those of later releases. The server sends only its own.
  - target: $.components.schemas.Problem.properties.code
    update: { x-go-type: ProblemCode }
  - target: $.components.schemas.Received.properties.stale.items
    update: { x-go-type: any }
