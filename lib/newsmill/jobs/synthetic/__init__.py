"""Invented data: a NewsML-G2 wire, and desks that read it."""
