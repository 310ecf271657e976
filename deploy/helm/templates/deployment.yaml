{{- $secret := required "set secret to the name of a Secret with the keys database-url and admin-token" .Values.secret -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "halfpast.name" . }}
  labels: {{- include "halfpast.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "halfpast.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "halfpast.labels" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      # After its drain, a node gives requests 8 s to finish.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 15 }}
      automountServiceAccountToken: false
      # A Service named halfpast would otherwise set variables that begin with HALFPAST_.
      enableServiceLinks: false
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "halfpast.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: halfpast
          image: {{ required "set image to one that you have built from the Dockerfile" .Values.image | quote }}
          args: [serve]
          env:
            - name: HALFPAST_LISTEN
              value: ":1230"
            - name: HALFPAST_DRAIN_PERIOD
              value: {{ .Values.drainSeconds }}s
            - name: HALFPAST_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: {{ quote $secret }}, key: database-url }
            - name: HALFPAST_STANDBY_URL
              valueFrom:
                secretKeyRef: { name: {{ quote $secret }}, key: standby-url, optional: true }
            - name: HALFPAST_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ quote $secret }}, key: admin-token }
            {{- if .Values.tlsSecret }}
            - name: HALFPAST_TLS_CERT
              value: /tls/tls.crt
            - name: HALFPAST_TLS_KEY
              value: /tls/tls.key
            {{- end }}
            {{- range $name, $value := .Values.env }}
            - name: {{ quote $name }}
              {{- /* Helm reads a number as a float, and would print a large one with an exponent. */}}
              value: {{ kindIs "float64" $value | ternary (int64 $value) $value | quote }}
            {{- end }}
          ports:
            - { name: api, containerPort: 1230 }
          # A node answers only once it has migrated the database.
          startupProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ include "halfpast.scheme" . }} }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ include "halfpast.scheme" . }} }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: api, scheme: {{ include "halfpast.scheme" . }} }
            periodSeconds: 2
            timeoutSeconds: 3
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          {{- if .Values.tlsSecret }}
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: {{ quote .Values.tlsSecret }} }
          {{- end }}
