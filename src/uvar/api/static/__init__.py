"""Infer on a system that has no motion."""
