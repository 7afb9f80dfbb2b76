"""Training any network: the driver, its Horovod workers and their loop."""
