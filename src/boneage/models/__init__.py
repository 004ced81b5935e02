"""From pixels to an estimate. A CPU serves it without torch."""
