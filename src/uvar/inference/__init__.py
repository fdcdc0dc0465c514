"""Queries on a network."""
