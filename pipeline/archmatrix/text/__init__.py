"""What the commands print, and their JSON."""
