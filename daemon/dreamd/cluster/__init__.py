"""Dreams as Procrastinate jobs, for many machines on one Postgres. Needs the extra `cluster`."""
