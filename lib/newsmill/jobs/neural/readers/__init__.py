"""The jobs that train the user model and give readers their vectors."""
