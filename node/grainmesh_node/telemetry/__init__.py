"""What a server measures of itself, and its logs."""
