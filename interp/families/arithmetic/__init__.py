"""The arithmetic procedures of the execution paper. Only this folder knows `S3`."""
