"""The model as users and analyses see it, and beneath that the engine and the server client."""
