"""What a prompt's size is, what the provider's cache holds, and what pruning has saved."""
