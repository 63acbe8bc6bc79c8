"""What may be written, and what follows from it. All of this runs inside apply."""
