"""What carries the stages out: the order of work, the budget, the workers and the shards."""
