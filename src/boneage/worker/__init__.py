"""Jobs: the store, the pipeline, the workers, the outbox and the sweeper."""
