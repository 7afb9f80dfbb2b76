"""Google News's signals: MinHash clusters, PLSI, covisitation and decayed counts."""
