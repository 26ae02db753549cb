"""From a formula to a plan: for each place in a document, what may be written there."""
