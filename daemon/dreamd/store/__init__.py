"""Postgres: the tables, the ledger and the embedded server."""
