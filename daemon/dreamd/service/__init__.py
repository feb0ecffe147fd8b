"""The unattended service: schedule, jobs, systemd, and what it can tell of itself."""
