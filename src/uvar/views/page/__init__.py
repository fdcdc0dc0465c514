"""A track as one HTML file."""
