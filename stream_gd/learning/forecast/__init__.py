"""Forecasts by exponential smoothing, for any later time of a series."""
