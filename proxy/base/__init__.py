"""What every other folder uses: settings, secrets, records, errors, prices and wording."""
