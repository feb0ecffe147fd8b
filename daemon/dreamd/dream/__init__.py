"""The light, REM and deep phases."""
