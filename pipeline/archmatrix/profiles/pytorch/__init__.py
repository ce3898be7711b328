"""PyTorch's profile, and the knowledge that is too special for one."""
