"""Problems and responses in users' files and in public tasks."""
