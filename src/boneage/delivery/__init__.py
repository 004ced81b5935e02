"""The outbox, and one sender for each protocol."""
