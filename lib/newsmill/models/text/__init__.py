"""Words and shingles. No Spark."""
