"""Downloading feeds and their pages into a folder that can be given as `--articles`."""
