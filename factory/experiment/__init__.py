"""From catalog to experiment. Everything here reads the store and knows nothing of Ray."""
