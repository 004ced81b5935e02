"""Any file or array to one radiograph, with its header's facts."""
