"""How editors steer the lists: labels, filters, placements, and the order of pins and boosts."""
