"""The local machine: its GPUs, Python environments and compilers."""
