{{- if not .Values.adminToken.existingSecret }}
{{- $old := lookup "v1" "Secret" .Release.Namespace (include "grainmesh.tokenSecret" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "grainmesh.metadata" (list . "-admin-token") | nindent 2 }}
  annotations:
    # The volumes outlive the release, and they know this token.
    helm.sh/resource-policy: keep
data:
  token: {{ dig "data" "token" (randAlphaNum 48 | b64enc) $old | quote }}
{{- end }}
