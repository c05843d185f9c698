"""What a forecast is made from: lags, changes, the calendar, categories and transforms."""
