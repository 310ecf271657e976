apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "halfpast.name" . }}
  labels: {{- include "halfpast.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "halfpast.labels" . | nindent 6 }}
