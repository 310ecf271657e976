# The version of @redocly/cli is pinned in the Makefile: run `make lint-openapi`.
telemetry: off

apis:
  halfpast:
    root: openapi.yaml

extends:
  - recommended-strict

rules:
  # Every operation's errors are its default response, a problem document.
  operation-4xx-response: off
  # The server is the user's own, and its default address is on loopback.
  no-server-example.com: off
