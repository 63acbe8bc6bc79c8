{{- if .Values.networkPolicy.enabled }}
{{- $scrapers := ternary .Values.networkPolicy.scrapers list .Values.monitoring.serviceMonitor }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "grainmesh.metadata" (list . "-nodes") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "grainmesh.component" (list . "node") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7500}]
      from:
        {{- range list "node" "router" "resize" "restore" "recover" }}
        - podSelector:
            matchLabels: {{- include "grainmesh.component" (list $ .) | nindent 14 }}
        {{- end }}
    - ports: [{port: 7501}, {port: 7502}]
      from:
        - podSelector:
            matchLabels: {{- include "grainmesh.component" (list . "node") | nindent 14 }}
    {{- with $scrapers }}
    - ports: [{port: 7503}]
      from: {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "grainmesh.metadata" (list . "-router") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "grainmesh.component" (list . "router") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7410}, {port: 7411}]
      from:
        - podSelector:
            matchLabels: {{- include "grainmesh.selector" . | nindent 14 }}
        {{- range .Values.networkPolicy.clients }}
        - {{ toJson . }}
        {{- end }}
    {{- with $scrapers }}
    - ports: [{port: 7411}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
