"""Times graph calls and time queries in a small namespace and a large one."""
