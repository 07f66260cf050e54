"""The host loops that depend on data: the retry after a time-out, refinement and streaming."""
