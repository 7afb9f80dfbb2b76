"""Articles from feeds, web pages, mail, PDF and Word."""
