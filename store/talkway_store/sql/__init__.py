"""SQL that runs on both SQLite and PostgreSQL. It is written as `Steps`, which do no I/O."""
