"""Alembic migrations, which `app.storage.migrate` runs at start-up."""
