"""What runs on the host between plans: prepared calls, repair, the retry after a time-out, and streaming."""
