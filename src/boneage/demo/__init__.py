"""A stand-in PACS and the node on loopback, with a synthetic hand."""
