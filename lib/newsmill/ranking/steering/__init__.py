"""What acts on a list beside the models: rules, filters, boosts, fatigue and exploration."""
