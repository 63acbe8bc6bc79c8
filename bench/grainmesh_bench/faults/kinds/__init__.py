"""The faults. Each strikes, sees that it took effect, and lifts what it imposed."""
