"""The point estimate: the point that needs the least scaling of the sets that it must lie in."""
