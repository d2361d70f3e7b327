"""A session's state, and the step that prepares each request."""
