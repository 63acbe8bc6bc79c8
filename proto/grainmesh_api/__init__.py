"""What goes on the wire or into a file: the schema, the `.mg` codec and errors."""
