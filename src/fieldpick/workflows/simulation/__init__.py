"""`simulate`: the loop replayed on a labelled pool, to measure what picking saves."""
