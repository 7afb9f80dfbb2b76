"""The routes of the API. Each module has `add`, and `OPERATIONS` that describe them."""
