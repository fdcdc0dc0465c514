"""Convex sets as sparse programs, and certified answers about them."""
