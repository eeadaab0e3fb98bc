"""What a tracker stores, so that another run can find the same tissue again."""
