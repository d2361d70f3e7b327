"""The tools that a model can call, and the commands that a person can type in an agent."""
