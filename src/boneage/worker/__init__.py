"""Jobs under leases: the Celery app, and the local processes that run the same functions."""
