apiVersion: v2
name: grainmesh
description: Shared long-term memory for fleets of AI agents
type: application
version: 0.1.0
appVersion: 0.1.0
# A replica's etcd member is a sidecar container, so that it outlives its node at shutdown.
kubeVersion: ">=1.29.0-0"
