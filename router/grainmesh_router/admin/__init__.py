"""Looking after a running cluster, through the ClusterService of its nodes."""
