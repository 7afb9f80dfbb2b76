"""The jobs that analyse articles: entities, topics, stories, summaries, tone and search."""
