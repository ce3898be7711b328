"""How archives get through the stages: their order, the budget, pools and shards."""
