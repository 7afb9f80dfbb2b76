"""The tables that clicks change, in this process or in Valkey."""
