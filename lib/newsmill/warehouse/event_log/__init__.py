"""The server's log of clicks, impressions and articles."""
