"""From a run to a release: building, the gate, publishing, delivery and upkeep."""
