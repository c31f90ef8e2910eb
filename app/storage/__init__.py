"""The database, and the data sets, jobs and models that it stores."""
