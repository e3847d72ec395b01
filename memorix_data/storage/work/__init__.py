"""The queues of skills and functions, their tasks, and the rows that a task is compared with."""
