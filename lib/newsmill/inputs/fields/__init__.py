"""What all formats share about a row's values: names, times, statuses and limits."""
