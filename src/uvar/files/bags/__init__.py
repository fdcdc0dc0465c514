"""ROS bags as tables."""
