"""Plots and summaries."""
