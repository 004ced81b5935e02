"""The records, their files, and every change of state."""
