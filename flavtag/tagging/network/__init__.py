"""A network that sees every track, every pair of tracks and the leading neutrals of a jet."""
