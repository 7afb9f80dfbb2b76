"""From the user's files to an input commit."""
