"""What the tasks that read text share."""
