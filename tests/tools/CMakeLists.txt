# Programs that the Python tests drive.
