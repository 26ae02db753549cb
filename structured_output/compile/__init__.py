"""From a constraint to its program: the caches, the threads, and the choice of backend."""
