"""What holds of all inputs."""
