"""What `grainmesh init` makes: CAs, certificates, the first admin token and settings."""
