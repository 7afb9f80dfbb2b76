"""The jobs that choose the candidates and write the lists."""
