image: first
