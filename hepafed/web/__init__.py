"""What the bedside page and the consoles are served with."""
