"""From users' files to the input tables: the readers of each format, fetching and ingest."""
