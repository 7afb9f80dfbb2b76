"""Jobs on readers."""
