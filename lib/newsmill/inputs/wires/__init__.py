"""Agencies' formats: NewsML-G2, NewsML 1, NITF and ninjs."""
