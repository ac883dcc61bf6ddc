"""Scores of several methods over a test set, as the tables that papers print."""
