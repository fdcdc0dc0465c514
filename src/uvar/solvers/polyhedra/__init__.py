"""Polyhedra in exact arithmetic."""
