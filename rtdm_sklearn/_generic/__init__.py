"""A solver and a streamer that need nothing but a `MomentModel`."""
