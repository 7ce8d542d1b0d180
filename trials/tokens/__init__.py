"""The same work through several programs, and what each sends to the model for it."""
