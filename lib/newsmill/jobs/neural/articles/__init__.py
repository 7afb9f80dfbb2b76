"""The jobs that give articles their vectors."""
