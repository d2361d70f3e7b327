"""The database, and every SQL statement that trimtab runs."""
