"""The public functions: their signatures, options and messages."""
