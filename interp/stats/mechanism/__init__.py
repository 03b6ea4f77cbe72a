"""From correlation to mechanism: methods chosen on `dev` problems and scored on `test`."""
