# A Grafana dashboard, which the chart scopes as it does the alerts, and writes as JSON.
schemaVersion: 39
refresh: 30s
time: {from: now-3h, to: now}
templating:
  list:
    - {name: source, label: Prometheus, type: datasource, query: prometheus}
panels:
  - title: Calls a second
    <<: &panel
      type: timeseries
      datasource: {type: prometheus, uid: "${source}"}
    gridPos: {x: 0, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: reqps, min: 0}}
    targets:
      - refId: A
        expr: sum by (method) (rate(grainmesh_calls_total{RELEASE,role="router"}[5m]))
        legendFormat: "{{method}}"
  - title: Errors a second
    <<: *panel
    gridPos: {x: 8, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: reqps, min: 0}}
    targets:
      - refId: A
        expr: sum by (code) (rate(grainmesh_calls_total{RELEASE,role="router",code!="OK"}[5m]))
        legendFormat: "{{code}}"
  - title: Latency, 99th percentile
    <<: *panel
    gridPos: {x: 16, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - refId: A
        expr: histogram_quantile(0.99, sum by (le, method) (rate(grainmesh_call_duration_seconds_bucket{RELEASE,role="router",method!~"Watch|Changes|GetBallot|Flush|Purge"}[5m])))
        legendFormat: "{{method}}"
  - title: Serving replicas
    <<: *panel
    gridPos: {x: 0, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        expr: max by (cell) (grainmesh_cell_replicas_serving{RELEASE})
        legendFormat: "cell {{cell}}"
  - title: Replica lag, in log entries
    <<: *panel
    gridPos: {x: 8, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        expr: grainmesh_replica_lag_entries{RELEASE}
        legendFormat: "{{pod}}"
  - title: Slots
    <<: *panel
    gridPos: {x: 16, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        expr: max by (cell) (grainmesh_replica_slots{RELEASE})
        legendFormat: "cell {{cell}}"
  - title: Index lag, in grains
    <<: *panel
    gridPos: {x: 0, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        expr: max by (cell, index) (grainmesh_index_lag_grains{RELEASE})
        legendFormat: "cell {{cell}} {{index}}"
  - title: Grains without a vector
    <<: *panel
    gridPos: {x: 8, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        expr: min by (cell) (grainmesh_embedding_lag_grains{RELEASE})
        legendFormat: "cell {{cell}}"
  - title: Log size
    <<: *panel
    gridPos: {x: 16, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: bytes, min: 0}}
    targets:
      - refId: A
        expr: grainmesh_log_size_bytes{RELEASE}
        legendFormat: "{{pod}}"
  - title: Free disk
    <<: *panel
    gridPos: {x: 0, "y": 24, w: 8, h: 8}
    fieldConfig: {defaults: {unit: bytes, min: 0}}
    targets:
      - refId: A
        expr: grainmesh_disk_free_bytes{RELEASE}
        legendFormat: "{{pod}}"
  - title: Cores
    <<: *panel
    gridPos: {x: 8, "y": 24, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        expr: rate(process_cpu_seconds_total{RELEASE}[5m])
        legendFormat: "{{pod}}"
  - title: Memory
    <<: *panel
    gridPos: {x: 16, "y": 24, w: 8, h: 8}
    fieldConfig: {defaults: {unit: bytes, min: 0}}
    targets:
      - refId: A
        expr: process_resident_memory_bytes{RELEASE}
        legendFormat: "{{pod}}"
