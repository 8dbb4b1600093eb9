"""Linux isolation code, which runs in the fork server or a container and never in the judge."""
