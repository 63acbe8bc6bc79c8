{{- with .Values.restore }}
{{- if .claim }}
{{- $args := list "restore" (print "/backups/" (required "restore.path is needed with restore.claim" .path)) }}
{{- with .tombstones }}{{ $args = append $args (print "--tombstones=/backups/" .) }}{{ end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "grainmesh.metadata" (list $ (printf "-restore-%d" (int $.Release.Revision))) | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    {{- include "grainmesh.jobPod" (dict "top" $ "component" "restore" "reaches" (list "cluster-tls") "args" $args "claim" .claim) | nindent 4 }}
{{- end }}
{{- end }}
