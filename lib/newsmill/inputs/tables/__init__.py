"""Articles and logs from CSV, JSON Lines, Parquet, MIND and EB-NeRD."""
