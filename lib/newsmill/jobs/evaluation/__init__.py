"""Replaying the log through the scorer: to learn the blend, to judge it, and to rank."""
