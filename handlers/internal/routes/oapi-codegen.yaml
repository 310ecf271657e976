package: routes
output: routes.gen.go
generate:
  chi-server: true
additional-imports:
  - package: github.com/halfpast/halfpast/internal/api
    alias: .
output-options:
  name-normalizer: ToCamelCaseWithInitialisms
