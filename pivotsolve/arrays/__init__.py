"""The caller's arrays as views, and back."""
