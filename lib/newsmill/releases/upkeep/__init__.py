"""Keeping a warehouse in order from night to night. Nothing here starts Spark."""
