"""Reports, worked out from records and off the request's path. The command line, the pages and /api/ show the same."""
