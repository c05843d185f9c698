"""What a forecast is made from: lags, the calendar, categories and base forecasts."""
