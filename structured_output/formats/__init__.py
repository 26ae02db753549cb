"""How models write calls and thinking. This is data alone."""
