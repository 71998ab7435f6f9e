"""The accuracy suites. Each has ``COLUMNS``, the settings and scores of its table, and ``tasks(data, seed)``."""
