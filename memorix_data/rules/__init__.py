"""What a command may do and a caller may see."""
