# Build the image from the Dockerfile and push it to your registry, such as registry.example.com/halfpast:1.0.0.
image: ""
imagePullSecrets: []

# The name of a Secret with the keys database-url and admin-token, and optionally standby-url. The chart runs no PostgreSQL.
secret: ""

# The name of a kubernetes.io/tls Secret, to serve HTTPS. A renewal needs no restart.
tlsSecret: ""

replicas: 2

# How long a pod goes on serving after SIGTERM, while it is taken out of the Service.
drainSeconds: 10

# More environment variables, such as HALFPAST_WEBHOOK_ALLOW: 10.0.0.0/8. Every flag of serve has one.
env: {}

service:
  type: ClusterIP
  port: 1230

resources:
  requests:
    cpu: 250m
    memory: 256Mi

podAnnotations: {}
nodeSelector: {}
tolerations: []
