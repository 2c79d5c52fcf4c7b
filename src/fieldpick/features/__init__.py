"""The frozen encoder, and the cache that lets it look at each view once."""
