"""Checksums, and what happens when a stored file does not match its own."""
