"""What every layer stands on: compilation, vector instructions, threads, files and progress bars."""
