"""Problems and their truth: one module per kind of procedure, and users' files."""
