{{- define "halfpast.name" -}}
{{- if contains "halfpast" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-halfpast{{ end -}}
{{- end }}

{{- define "halfpast.labels" -}}
app.kubernetes.io/name: halfpast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "halfpast.scheme" -}}
{{- if .Values.tlsSecret }}HTTPS{{ else }}HTTP{{ end -}}
{{- end }}
