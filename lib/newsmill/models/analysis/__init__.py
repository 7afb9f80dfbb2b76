"""Hermes's analysis of a text, without Spark, so that the jobs and the server share it."""
