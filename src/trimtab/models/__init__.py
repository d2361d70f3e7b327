"""What is known about each model: its window, its prices and its prompt cache."""
