{{- if .Values.recover.enabled }}
{{- $cell := int .Values.recover.cell }}
{{- $pod := printf "%s-cell-%d-%d" (include "grainmesh.name" .) $cell (int .Values.recover.replica) }}
{{- $running := int (include "grainmesh.cellsToRun" .) }}
{{- if or (ge $cell $running) (ge (int .Values.recover.replica) (int .Values.replicas)) }}
{{- fail (printf "recover names %s, which this release does not have" $pod) }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "grainmesh.metadata" (list . "-recover") | nindent 2 }}
  annotations:
    # As a hook, it is not run again by a rollback to this revision.
    helm.sh/hook: post-upgrade
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- include "grainmesh.component" (list . "recover") | nindent 8 }}
    spec:
      {{- include "grainmesh.pod" (list . .Values.node) | nindent 6 }}
      restartPolicy: Never
      # etcd founds nothing until its own name resolves, and the pod of that name is gone.
      hostAliases:
        - {ip: 127.0.0.1, hostnames: [{{ $pod }}.{{ include "grainmesh.nodesHost" . }}]}
      # On the same host it could mount the volume while the replica is still stopping.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {{ include "grainmesh.awayFromCell" (list . $cell) | fromYaml | toJson }}
      containers:
        - name: recover
          {{- include "grainmesh.container" (list . .Values.node.resources) | nindent 10 }}
          args:
            - node
            {{- include "grainmesh.replicaArgs" (list . $cell $pod) | nindent 12 }}
            - --recover
            {{- if gt $running 1 }}
            - --join={{ include "grainmesh.seeds" . }}
            {{- end }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "grainmesh.mounts" (list "cluster-tls") | nindent 12 }}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data-{{ $pod }}}}
        {{- include "grainmesh.volumes" (list . "cluster-tls") | nindent 8 }}
{{- end }}
