"""Problems and their ground truth."""
