apiVersion: v1
kind: Service
metadata:
  {{- include "grainmesh.metadata" (list . "") | nindent 2 }}
  {{- with .Values.router.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.router.service.type }}
  selector: {{- include "grainmesh.component" (list . "router") | nindent 4 }}
  ports:
    - {name: grpc, port: 7410, targetPort: grpc}
    - {name: http, port: 7411, targetPort: http}
---
# Every router by its own address, for clients that balance calls themselves.
apiVersion: v1
kind: Service
metadata:
  {{- include "grainmesh.metadata" (list . "-routers") | nindent 2 }}
    grainmesh/scraped: router
spec:
  clusterIP: None
  selector: {{- include "grainmesh.component" (list . "router") | nindent 4 }}
  ports:
    - {name: grpc, port: 7410, targetPort: grpc}
    - {name: http, port: 7411, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "grainmesh.metadata" (list . "-nodes") | nindent 2 }}
    grainmesh/scraped: node
spec:
  clusterIP: None
  # Replicas must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector: {{- include "grainmesh.component" (list . "node") | nindent 4 }}
  ports:
    - {name: grpc, port: 7500, targetPort: grpc}
    - {name: http, port: 7503, targetPort: http}
