"""Quality with nothing set, beside ``refine_iter=0`` and the simplest rival."""
