"""The networks that only stored runs have. They predict, and are trained no further."""

# What makes such a run's task. It is imported when a checkpoint asks for it.
MAKER = f"{__name__}.tasks:stored_task"
