"""Jobs on articles."""
