"""The write half of storage: transactions, what a flush reads and stores, and what changes a whole org."""
