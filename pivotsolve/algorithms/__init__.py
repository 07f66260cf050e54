"""Functions that record launches into a plan. They never see data."""
