"""Tables as people keep them, in CSV or Excel: read, understood, and written back."""
