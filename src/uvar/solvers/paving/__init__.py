"""Questions about a nonlinear region, answered by splitting and narrowing boxes."""
