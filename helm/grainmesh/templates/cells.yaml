{{- $node := .Values.node }}
{{- range $cell := until (int (include "grainmesh.cellsToRun" .)) }}
{{- $labels := include "grainmesh.cellLabels" (list $ $cell) }}
{{- $recovering := and $.Values.recover.enabled (eq (int $.Values.recover.cell) $cell) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "grainmesh.metadata" (list $ (printf "-cell-%d" $cell)) | nindent 2 }}
  annotations:
    grainmesh/replicas: {{ $.Values.replicas | quote }}
spec:
  serviceName: {{ include "grainmesh.name" $ }}-nodes
  replicas: {{ ternary 0 $.Values.replicas $recovering }}
  # No replica is ready until a majority runs. An update still takes one pod at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{ merge (dict "kubectl.kubernetes.io/default-container" "node") $node.podAnnotations | toJson }}
    spec:
      {{- include "grainmesh.pod" (list $ $node) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      affinity:
        podAntiAffinity:
          {{- if eq $node.spread "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - {{ include "grainmesh.awayFromCell" (list $ $cell) | fromYaml | toJson }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {{ include "grainmesh.awayFromCell" (list $ $cell) | fromYaml | toJson }}
          {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      initContainers:
        # It has no probe: a member without data waits for its peers, and the node tells readiness.
        - name: member
          restartPolicy: Always
          {{- include "grainmesh.container" (list $ $node.memberResources) | nindent 10 }}
          args:
            - member
            {{- include "grainmesh.replicaArgs" (list $ $cell "$(POD_NAME)") | nindent 12 }}
            - --found-if-new
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: etcd-client, containerPort: 7501}
            - {name: etcd-peer, containerPort: 7502}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "grainmesh.mounts" (list "cluster-tls") | nindent 12 }}
      containers:
        - name: node
          {{- include "grainmesh.container" (list $ $node.resources) | nindent 10 }}
          args:
            - node
            {{- include "grainmesh.replicaArgs" (list $ $cell "$(POD_NAME)") | nindent 12 }}
            - --found-if-new
            - --admin-token-file=/etc/grainmesh/admin/token
            - --http-port=7503
            # Routers probe each node twice a second.
            - --drain-delay=2
            {{- if $cell }}
            - --join={{ include "grainmesh.seeds" $ }}
            {{- end }}
            {{- with $.Values.embedder.source }}
            - {{ include "grainmesh.literal" (print "--embedder=" .) }}
            {{- end }}
            {{- with $.Values.qdrant.url }}
            - {{ include "grainmesh.literal" (print "--qdrant-url=" .) }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- range $owner, $values := dict "EMBEDDER" $.Values.embedder "QDRANT" $.Values.qdrant }}
            {{- with $values.apiKeySecret }}
            - name: GRAINMESH_{{ $owner }}_API_KEY
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: api-key}}
            {{- end }}
            {{- end }}
            {{- range $.Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7500}
            - {name: http, containerPort: 7503}
          {{- /* Cluster DNS gives a pod's old address for up to 30 s, so the next must not restart
          before then. minReadySeconds does not hold back a Parallel update. */}}
          {{- include "grainmesh.probes" 30 | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "grainmesh.mounts" (list "cluster-tls" "admin") | nindent 12 }}
      volumes: {{- include "grainmesh.volumes" (list $ "cluster-tls" "admin") | nindent 8 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      {{- /* Kubernetes refuses to change this, so other storage holds for new cells only. */}}
      {{- $storage := $node.storage }}
      {{- with lookup "apps/v1" "StatefulSet" $.Release.Namespace (printf "%s-cell-%d" (include "grainmesh.name" $) $cell) }}
      {{- $claim := (first .spec.volumeClaimTemplates).spec }}
      {{- $storage = dict "size" $claim.resources.requests.storage "className" $claim.storageClassName }}
      {{- end }}
      spec: {{- include "grainmesh.claim" $storage | nindent 8 }}
{{- if gt (int $.Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "grainmesh.metadata" (list $ (printf "-cell-%d" $cell)) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
{{- end }}
