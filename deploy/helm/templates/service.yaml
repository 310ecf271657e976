apiVersion: v1
kind: Service
metadata:
  name: {{ include "halfpast.name" . }}
  labels: {{- include "halfpast.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "halfpast.labels" . | nindent 4 }}
  ports:
    - name: {{ include "halfpast.scheme" . | lower }}
      port: {{ .Values.service.port }}
      targetPort: api
