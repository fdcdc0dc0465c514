"""Outward-rounded arithmetic: the forward and backward rule of each operation."""
