"""Runs the light, REM and deep phases. Start reading at run.py."""
