"""What to run on each device: block sizes, the choice of strategy, and the measurements behind them."""
