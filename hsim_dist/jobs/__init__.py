"""The options, plan and tasks of each job."""
