openapi.yaml:
  no-unused-components:
    # A problem's code is a plain string, so that a generated client takes later codes. This schema lists today's.
    - '#/components/schemas/ProblemCode'
