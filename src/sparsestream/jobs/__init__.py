"""What users ask for: a backtest, a forecast, and the daily job with its history."""
