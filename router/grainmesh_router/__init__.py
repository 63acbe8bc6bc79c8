"""The router: sends each call to the cell that owns its namespace."""
