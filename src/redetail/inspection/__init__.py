"""What `redetail inspect` says and draws."""
