# The chart puts the matchers of its own pods in place of the capitalized word in each selector.
groups:
  - name: grainmesh
    rules:
      - alert: GrainmeshCellDown
        expr: max by (cell) (grainmesh_cell_up{RELEASE}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Cell {{ $labels.cell }} has no quorum, so its namespaces are out of reach.
      - alert: GrainmeshNoRouter
        expr: absent(grainmesh_ready{RELEASE,role="router"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No router is ready, or none can be scraped.
      - alert: GrainmeshReplicaMissing
        expr: >-
          max by (cell) (grainmesh_cell_replicas_serving{RELEASE})
          < max by (cell) (grainmesh_cell_replicas{RELEASE})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replica of cell {{ $labels.cell }} is down or behind.
      - alert: GrainmeshCallsFail
        expr: >-
          sum(rate(grainmesh_calls_total{RELEASE,role="router",code=~"INTERNAL|UNKNOWN|UNAVAILABLE|DATA_LOSS|DEADLINE_EXCEEDED"}[5m]))
          / sum(rate(grainmesh_calls_total{RELEASE,role="router"}[5m])) > 0.02
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 2% of calls fail through no fault of their callers.
      - alert: GrainmeshDiskFilling
        expr: grainmesh_disk_free_bytes{RELEASE} / grainmesh_disk_capacity_bytes{RELEASE} < 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} has under 20% of its disk free. Writes stop before it is full."
      - alert: GrainmeshLogFilling
        expr: grainmesh_log_size_bytes{RELEASE} / grainmesh_log_limit_bytes{RELEASE} > 0.75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The log of cell {{ $labels.cell }} is not being trimmed. Writes stop at its limit.
      - alert: GrainmeshEmbeddingBehind
        expr: min by (cell) (grainmesh_embedding_lag_grains{RELEASE}) > 10000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Many grains of cell {{ $labels.cell }} have no vector, and match only by keyword.
      - alert: GrainmeshCertificateExpiring
        expr: min by (certificate) (grainmesh_certificate_expiry_timestamp_seconds{RELEASE}) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate expires within two weeks.
