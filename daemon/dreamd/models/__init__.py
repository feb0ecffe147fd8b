"""Embedders and the sentence classifier."""
