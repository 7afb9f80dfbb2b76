"""Okura's networks. No other package imports TensorFlow, Horovod or Petastorm."""
