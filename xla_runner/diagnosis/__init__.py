"""From a failure to its cause: blame and reduce."""
