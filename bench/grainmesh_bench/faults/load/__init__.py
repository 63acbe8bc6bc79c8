"""The clients of a run, which record what they ask and what they are told."""
