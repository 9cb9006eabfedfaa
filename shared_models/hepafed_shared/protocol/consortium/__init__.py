"""What a real coordinator and its sites exchange, and how both keep their folders."""
