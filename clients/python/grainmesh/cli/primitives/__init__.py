"""The commands for the primitives, their worth and their decay."""
