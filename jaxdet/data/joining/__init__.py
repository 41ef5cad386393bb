"""Where results meet the truth. Whatever ids and names a result has must all lead to one image and one class."""
