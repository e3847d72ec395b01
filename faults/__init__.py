"""The fault harness: it kills parts of a loaded service, then checks every acknowledgement it gave."""
