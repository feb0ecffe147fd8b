"""Gathers what the web pages show. It is for the installation's owner, so no function here asks who is calling."""
