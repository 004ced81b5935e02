"""The running node: supervisor, health, `check` and `reprocess`."""
