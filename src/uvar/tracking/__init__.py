"""One predict-and-update loop, and the engines that plug into it."""
