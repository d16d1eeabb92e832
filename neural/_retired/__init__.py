"""The networks and settings that only stored runs have. No new run begins with them."""

# What makes such a run's task. It is imported when a checkpoint asks for it.
MAKER = f"{__name__}.tasks:stored_task"
