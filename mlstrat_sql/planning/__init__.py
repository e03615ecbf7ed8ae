"""What an experiment would find, from rehearsals on its pretest table."""
