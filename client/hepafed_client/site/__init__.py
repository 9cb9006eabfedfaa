"""What a site does with a request, in a simulation as in a hospital."""
