"""The fault suite: clients record a history under faults, and a checker proves it right."""
