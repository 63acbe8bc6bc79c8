{{- if .Values.bench.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "grainmesh.metadata" (list . (printf "-bench-%d" (int .Release.Revision))) | nindent 2 }}
spec:
  # At install it fails until the cluster is up.
  backoffLimit: {{ ternary 6 0 .Release.IsInstall }}
  template:
    {{- include "grainmesh.jobPod" (dict "top" . "component" "bench" "reaches" (list "ca") "args" (concat (list "bench" "load") .Values.bench.args)) | nindent 4 }}
{{- end }}
