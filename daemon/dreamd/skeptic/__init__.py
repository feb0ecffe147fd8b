"""Checks that every proposal must pass before the ledger commits it."""
