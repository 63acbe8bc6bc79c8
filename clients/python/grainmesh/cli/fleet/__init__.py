"""The commands for ballots, action records, goals and tasks."""
