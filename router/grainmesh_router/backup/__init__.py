"""Takes backups, checks them and restores them."""
