"""The routes, and the checks on what they are sent."""
