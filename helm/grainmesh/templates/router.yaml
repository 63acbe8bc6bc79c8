{{- $router := .Values.router }}
{{- $labels := include "grainmesh.component" (list . "router") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "grainmesh.metadata" (list . "-router") | nindent 2 }}
spec:
  {{- if not $router.autoscaling.enabled }}
  replicas: {{ $router.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      {{- with $router.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "grainmesh.pod" (list . $router) | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - maxSkew: 1
          topologyKey: {{ . }}
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
        {{- end }}
      containers:
        - name: router
          {{- include "grainmesh.container" (list . $router.resources) | nindent 10 }}
          args:
            - router
            - --nodes={{ include "grainmesh.seeds" . }}
            - --host=0.0.0.0
            - --port=7410
            - --http-port=7411
            - --tls=/etc/grainmesh/tls
            - --cluster-tls=/etc/grainmesh/cluster-tls
            - --admin-token-file=/etc/grainmesh/admin/token
            - --log-format=json
            # Long enough for every host to take the pod out of the Service.
            - --drain-delay=5
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 7410}
            - {name: http, containerPort: 7411}
          {{- include "grainmesh.probes" 0 | nindent 10 }}
          volumeMounts: {{- include "grainmesh.mounts" (list "tls" "cluster-tls" "admin") | nindent 12 }}
      volumes: {{- include "grainmesh.volumes" (list . "tls" "cluster-tls" "admin") | nindent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "grainmesh.metadata" (list . "-router") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- if $router.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "grainmesh.metadata" (list . "-router") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "grainmesh.name" . }}-router}
  minReplicas: {{ $router.replicas }}
  maxReplicas: {{ $router.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $router.autoscaling.targetCPU }}}
{{- end }}
