"""The tools that cellfactor is compared with. Each imports its package when called, so any may be absent."""
