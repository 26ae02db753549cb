"""Adapters for the libraries that compute masks. Nothing else imports those libraries."""
